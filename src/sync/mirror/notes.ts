import { PROBLEMS_NOTE } from '../../insight/mirror.ts';
import type { RestMapping } from '../../k8s/index.ts';
import { mirrorSource } from '../../keys/mirror-source.ts';
import { type CoverageMark, notesOfSource } from '../../store/internal.ts';

/** The names of the mirror's notes. Release 0.1.0 reads all of `mirror/` for every list, so others go under `mirroring/`. */
export const notes = {
  ...notesOfSource(mirrorSource),
  /** A {@link SavedScope}. */
  scope: mirrorSource.settingsNote,
  /** The start of the name of a note on coverage. A collection's path and a target's name follow. */
  coverage: mirrorSource.coverageNotes,
  /** The current problems. */
  problems: PROBLEMS_NOTE,
  /** The start of the name of a {@link WatchPosition}. The target's name follows. */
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
  /** Absent if release 0.1.0 saved the scope. */
  credentials?: ResolvedScope['credentials'];
  /** How the cluster last served each of `resources`. Release 0.1.0 needs this to find the records of those kinds. */
  served: Record<string, RestMapping>;
  /** True if the registry still has records that `labels` does not match. */
  keptUnselected?: boolean;
  /** True if the notes on coverage are in force. Release 0.1.0 does not keep them up, and saves a scope without this. */
  hasCoverage?: boolean;
  /** True if a transform changes the objects. No digest of an object's content may then be stored. */
  hasTransform?: true | undefined;
  /** Since when mirrors of these namespaces and labels have followed the cluster's kinds. */
  discoveringSince?: CoverageMark;
}

/** How far the changes of one watch target have been stored. */
export interface WatchPosition {
  /** Absent while a list is replacing the records. */
  resourceVersion?: string | undefined;
  /** Nothing that happened before this time has been missed. */
  time: string;
  /** True if changes made since `time` were stored late, and the gap that says so is not recorded yet. */
  late?: true | undefined;
}
