/** A column's least width in pixels, and its share of any room beyond. */
export type Width = readonly [least: number, share: number];

/** If some columns lie beyond the edge, this many pixels of the next one show, as a sign that the table scrolls. */
export const PEEK = 20;

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

/** Each column's width in pixels. The leading columns that fit share the room, and the others lie beyond its edge. */
export function layOut(widths: readonly Width[], room: number): number[] {
  const usable = sum(widths.map(([least]) => least)) <= room ? room : room - PEEK;
  let used = 0;
  const fitting = widths.filter(([least]) => (used += least) <= usable);
  const spare = usable - sum(fitting.map(([least]) => least));
  const shares = sum(fitting.map(([, share]) => share)) || 1;
  return widths.map(
    ([least, share], index) => least + (index < fitting.length ? Math.floor((spare * share) / shares) : 0),
  );
}
