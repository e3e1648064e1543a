import type { Point } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { note } from '../terminal/output.ts';
import { currentTime, formatInstant } from '../terminal/time.ts';
import type { Reader } from './reader.ts';

/** `--rev` and `--at`, of which at most one is given. */
export interface AsOf {
  rev?: number;
  at?: Point;
}

/** The revision that the options name, if any. For a time, a note tells the user which revision was found. */
export async function resolveAsOf(cli: Invocation, reader: Reader, { rev, at }: AsOf): Promise<number | undefined> {
  if (!(at instanceof Date)) return at ?? rev;
  const found = await reader.resolve({ at, signal: cli.signal });
  note(`As of ${describePoint(at, found.rev)}`);
  return found.rev;
}

/** A revision, with the time and zone that it was found from. */
export function describePoint(point: Point | undefined, rev: number): string {
  if (!(point instanceof Date)) return `revision ${rev}`;
  const caveat = point.getTime() > currentTime() ? 'in the future, so the present: ' : '';
  return `${formatInstant(point)} (${caveat}revision ${rev})`;
}
