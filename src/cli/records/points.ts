import type { Registry } from '../../store/index.ts';
import type { Point } from '../../store/query/time.ts';
import type { Invocation } from '../invocation.ts';
import { note } from '../terminal/output.ts';
import { formatInstant } from '../terminal/time.ts';

/** `--rev` and `--at`, of which at most one is given. */
export interface AsOf {
  rev?: number;
  at?: Point;
}

/** The point that the options name. Empty for the present. */
export function pointOf({ rev, at }: AsOf): Partial<Point> {
  return at ?? (rev === undefined ? {} : { rev });
}

/** A point as `history`, `diff` and `restore` take it. */
export function boundOf(point: Point): number | Date {
  return point.at ?? point.rev;
}

/** Turns a time into its revision, and shows how the time was understood. */
export async function pin(cli: Invocation, registry: Registry, point: Partial<Point>): Promise<{ rev?: number }> {
  if (point.at === undefined) return { rev: point.rev };
  const { rev } = await registry.resolve({ at: point.at, signal: cli.signal });
  note(`As of ${describePoint(point as Point, rev)}`);
  return { rev };
}

/** A revision, with the time and zone that it was found from. */
export function describePoint({ at }: Partial<Point>, rev: number): string {
  return at ? `${formatInstant(at)} (revision ${rev})` : `revision ${rev}`;
}
