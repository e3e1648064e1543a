import type { ReleaseMark } from '../../client/index.ts';

/** About how many pixels a character of a flag takes, and how many its padding does. */
const [CHARACTER, PADDING] = [7, 16];
const WIDEST = 220;

/** Releases that are too close together for a flag each. */
export interface Flag {
  releases: ReleaseMark[];
  /** In pixels. A flag near the right edge stands to the left of its first release. */
  left: number;
  width: number;
  label: string;
}

/** A release's name, which says if it was a rollback. */
export function describeRelease({ release, rollbackTo }: ReleaseMark): string {
  return rollbackTo === undefined ? release : `${release} rollback to #${rollbackTo}`;
}

/** Places flags for these releases, oldest first, on a chart `room` pixels wide, so that none covers another. */
export function placeFlags(releases: readonly ReleaseMark[], room: number, xOf: (time: string) => number): Flag[] {
  function flagOf(group: ReleaseMark[]): Flag {
    const [first, second] = group as [ReleaseMark, ReleaseMark?];
    const label = second ? `${group.length} releases ▾` : describeRelease(first);
    const width = Math.min(WIDEST, label.length * CHARACTER + PADDING);
    return { releases: group, label, width, left: Math.min(xOf(first.time), room - width) };
  }
  const flags: Flag[] = [];
  for (const release of releases) {
    let flag = flagOf([release]);
    for (let last = flags.at(-1); last && last.left + last.width > flag.left; last = flags.at(-1)) {
      flags.pop();
      flag = flagOf([...last.releases, ...flag.releases]);
    }
    flags.push(flag);
  }
  return flags;
}
