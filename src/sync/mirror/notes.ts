import type { RestMapping } from '../../k8s/index.ts';
import { mirrorNotes } from '../../store/read/freshness.ts';

/** The names of the mirror's bookkeeping. Every list reads all of `mirror/`, so what it has no use for lies elsewhere. */
export const notes = {
  ...mirrorNotes,
  /** A {@link SavedScope}. */
  scope: 'mirroring/scope',
  /** The current problems. */
  problems: 'mirroring/problems',
  /** Followed by a source's name: a {@link Position}. */
  position: 'mirroring/position/',
} as const;

/** What a mirror covers, with every default filled in. */
export interface ResolvedScope {
  namespaces: string[];
  labels: string;
  resources: string[];
  exclude: string[];
  secrets: 'withhold' | 'encrypt';
  credentials: { add: string[]; exempt: string[] };
  clusterName: string;
}

/** The scope of the last mirror that led. */
export interface SavedScope extends Omit<ResolvedScope, 'credentials'> {
  /** Release 0.1.0 saved none. */
  credentials?: ResolvedScope['credentials'];
  /** How each of `resources` was last served, which finds its records after its CRD is gone. */
  served: Record<string, RestMapping>;
  /** Records were kept that `labels` does not admit. */
  keptUnselected?: boolean;
}

/** How far one source has been stored. */
export interface Position {
  /** Absent while a list is replacing the records. */
  resourceVersion?: string | undefined;
  /** Nothing that happened before this time has been missed. */
  time: string;
  /** Changes made since `time` have been replayed, and the gap that says so is yet to be recorded. */
  late?: true | undefined;
}
