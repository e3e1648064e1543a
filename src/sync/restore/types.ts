import type { Selection } from '../../keys/index.ts';
import type { Point, Unrecorded } from '../../store/index.ts';
import type { ObjectResult, ReleaseOptions } from '../apply/types.ts';

/** Options of `restore`. */
export interface RestoreObjectsOptions extends Omit<
  ReleaseOptions,
  'set' | 'forceConflicts' | 'actor' | 'allowBreakingChanges'
> {
  /** The mirrored records whose objects are to be put back. */
  selection: Selection;
  /** Only objects of this kind, such as `StatefulSet`, where the selection holds several. */
  kind?: string | undefined;
  /** The revision or time to return to. */
  to: Point;
  /** Delete the objects of the selection that were made since. */
  prune?: boolean;
  /** Go on even if the registry may not know how the objects were, or if a CRD's old form can break its objects. */
  force?: boolean;
  /** Called with the plan before anything is written. If it throws or rejects, nothing is. */
  onPlan?: (plan: RestoreObjectsResult) => void | Promise<void>;
}

/** One object's line of a restore's report. `skipped` is an object that is left as it is. */
export interface RestoredObject extends ObjectResult {
  /** The path of its record. */
  key: string;
  /** What cannot be brought back of this object, and why. */
  lost?: string;
  /** The tool that manages the object, and may undo the change. */
  managedBy?: string;
}

/** What `restore` returns, and what it plans. */
export interface RestoreObjectsResult {
  /** The revision that `to` stands for. */
  to: number;
  dryRun: boolean;
  /** No object has an error, and nothing is lost. */
  ok: boolean;
  /** In the order of writing. Those that were made since come last. */
  objects: RestoredObject[];
  /** How many objects of each kind are left to the controllers that make them. */
  leftToControllers: Record<string, number>;
  /** The records that could not be read, with the reasons. */
  unreadable: { key: string; error: string }[];
  /** The parts of the selection of which the registry knows nothing at that point. */
  unrecorded: Unrecorded[];
  /** How many records of the selection are not mirrored. `registry.restore` puts those back. */
  unmirrored: number;
}
