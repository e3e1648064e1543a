import type { Gap } from '../../../events/index.ts';

/**
 * Why changes may be missing.
 *
 * - `source`: a writer that copies from another system was not running, or missed changes.
 * - `purge`: past values were removed on purpose.
 * - `damage`: a part of the journal was destroyed, or had to be repaired.
 * - `unrecorded`: a read-only reader had to deduce changes. Such a gap is never stored.
 */
export type GapKind = 'source' | 'purge' | 'damage' | 'unrecorded';

/** A gap as the journal holds it. Release 0.1.0 stored no kind, so use {@link kindOfGap} to read it. */
export interface JournalGap extends Gap {
  kind?: GapKind;
}

/** Whether gaps, which may be absent, each have the list of paths that every reader relies on. */
export function areSoundGaps(gaps: JournalGap[] | undefined): boolean {
  const isSound = (gap: JournalGap | null): boolean =>
    Array.isArray(gap?.paths) && gap.paths.every((path) => typeof path === 'string');
  return gaps === undefined || (Array.isArray(gaps) && gaps.every(isSound));
}

/** The reason that release 0.1.0 gave for every purge, with or without the user's own words after it. */
const PURGE_IN_FIRST_RELEASE = /^past values were purged/;

export function kindOfGap({ kind, lost, reason }: JournalGap): GapKind {
  return kind ?? (lost ? 'damage' : PURGE_IN_FIRST_RELEASE.test(reason) ? 'purge' : 'source');
}

/** The gaps that concern some paths, each cut down to those paths, in the form that readers are given. */
export function gapsWithin(gaps: readonly JournalGap[], concerns: (path: string) => boolean): Gap[] {
  return gaps
    .map(({ kind: _kind, ...gap }) => ({ ...gap, paths: gap.paths.filter(concerns) }))
    .filter(({ paths }) => paths.length > 0);
}
