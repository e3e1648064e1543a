import { AnnalsError } from '../../../errors/index.ts';
import type { KubeObject, Stored } from '../../../k8s/index.ts';
import { compileLabelSelector } from '../../../query/index.ts';
import { shownForm } from '../../../store/internal.ts';
import type { Concealer } from '../model/concealer.ts';
import { parseRecordId } from '../model/kinds.ts';
import { type MirrorModel, ObjectTracker } from '../model/object-tracker.ts';
import { pathInNamespace } from '../model/paths.ts';
import { WantedRecords } from '../model/wanted-records.ts';
import type { ResolvedScope, SavedScope } from '../notes.ts';
import { targetFinder, type WatchTarget } from '../targets.ts';
import type { MirrorContentOptions } from '../types.ts';
import type { ExistingRecords } from './existing-records.ts';

const MOST_NAMED = 10;

/** The mirror's stored records, divided among the trackers of the targets that they belong to. */
export interface Inventory {
  trackers: Map<WatchTarget, ObjectTracker>;
  /** The ids of the records that describe the cluster. There are several if `clusterName` has changed. */
  clusters: string[];
  /** The ids of records that the scope does not cover. */
  outside: Set<string>;
}

/** An empty model of what a scope covers. */
export function modelOf(
  scope: ResolvedScope,
  options: MirrorContentOptions,
  concealer: Concealer,
  onUnmirrorable: MirrorModel['onUnmirrorable'],
): MirrorModel {
  const selector = compileLabelSelector(scope.labels);
  return {
    wantedRecords: new WantedRecords(),
    options: { ...options, secrets: scope.secrets },
    concealer,
    admits: (labels) => selector({ ...labels }),
    onUnmirrorable,
  };
}

/** The id of the record whose labels decide whether this record is in scope. */
function labelledBy(id: string): string {
  return id.replace(/^(node\/status|subnet)\//, 'node/info/').replace(/^ingress\/status\//, 'ingress/info/');
}

/**
 * Loads the existing records, and finds those outside the scope. Set `checkLabels` only if the label selector is new.
 * Under an unchanged selector, a record that does not match means that its object has changed.
 */
export async function takeInventory(
  existing: ExistingRecords,
  model: MirrorModel,
  targets: Map<string, WatchTarget>,
  checkLabels: boolean,
  signal: AbortSignal | undefined,
): Promise<Inventory> {
  const trackers = new Map([...targets.values()].map((target) => [target, new ObjectTracker(model, target.kind)]));
  const targetOf = targetFinder(targets);
  const clusters: string[] = [];
  const outside = new Set<string>();
  // Records come in path order, so an `info` record comes before the records that depend on its labels.
  const isSelected = (id: string, value: unknown): boolean =>
    labelledBy(id) === id
      ? model.admits((value as KubeObject | undefined)?.metadata?.labels)
      : !outside.has(labelledBy(id));
  await existing.load((id, value) => {
    if (id.startsWith('cluster/')) return void clusters.push(id);
    const target = targetOf(id);
    const tracker = target && trackers.get(target);
    if (!tracker || (checkLabels && !isSelected(id, value))) return void outside.add(id);
    tracker.inherited.add(id);
    const shown = shownForm(value);
    if (shown) model.concealer.inherit(shown as KubeObject);
    if (value && id.startsWith('secret/')) tracker.valueVersions.inherit(value);
    if (value && id.startsWith('service/')) tracker.assume(value as Stored);
  }, signal);
  return { trackers, clusters, outside };
}

/** Whether stored records may fail to match the label selector although their objects have not changed. */
export function hasNewSelector(scope: ResolvedScope, saved: SavedScope | undefined): boolean {
  return scope.labels !== '' && (scope.labels !== saved?.labels || saved.keptUnselected === true);
}

/** How many of these records lie under each path: a collection, or its part in one namespace. */
export function countByPlace(ids: Iterable<string>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const id of ids) {
    const { collection, namespace } = parseRecordId(id);
    const place = pathInNamespace(collection, namespace);
    counts.set(place, (counts.get(place) ?? 0) + 1);
  }
  return counts;
}

/** Where these records lie, as in `pod/shop (3), service/shop (1)`. */
export function describePlaces(ids: Iterable<string>): string {
  const places = [...countByPlace(ids)].map(([place, count]) => `${place} (${count})`);
  const rest = places.length > MOST_NAMED ? `, and ${places.length - MOST_NAMED} more places` : '';
  return places.slice(0, MOST_NAMED).join(', ') + rest;
}

/** The scope leaves out records that an earlier mirror stored, and `outOfScope` does not say what to do with them. */
export class ScopeNarrowedError extends AnnalsError {
  /** How many such records lie under each path. */
  readonly outside: Readonly<Record<string, number>>;

  /** @internal */
  constructor(ids: ReadonlySet<string>) {
    const records = ids.size === 1 ? 'a mirrored record' : `${ids.size} mirrored records`;
    super(
      'REFUSED',
      `This scope leaves out ${records}: ${describePlaces(ids)}. Nothing was changed. Widen the ` +
        'scope, or choose with --out-of-scope (outOfScope in the library): "delete" them, or "keep" them, marked stale.',
    );
    this.outside = Object.fromEntries(countByPlace(ids));
  }
}
