import { AnnalsError } from '../../../errors/index.ts';
import type { KubeObject, Stored } from '../../../k8s/index.ts';
import { shownForm } from '../../../store/codec/concealed.ts';
import { parseLabelSelector } from '../../../store/query/labels.ts';
import type { Concealer } from '../model/concealer.ts';
import { Desired } from '../model/desired.ts';
import { provenanceOf } from '../model/kinds.ts';
import { type Model, Reflection } from '../model/reflection.ts';
import type { SavedScope, ResolvedScope } from '../notes.ts';
import { type Source, sourceFinder } from '../scope.ts';
import type { MirrorContentOptions } from '../types.ts';
import type { Holdings } from './holdings.ts';

const MOST_NAMED = 10;

/** The mirror's stored records, each handed to the source that answers for it. */
export interface Inventory {
  reflections: Map<Source, Reflection>;
  /** The ids of the cluster's own records: more than one if it was renamed. */
  clusters: string[];
  /** The ids of records that the scope does not cover. */
  outside: Set<string>;
}

/** An empty model of what a scope covers. */
export function modelOf(
  scope: ResolvedScope,
  options: MirrorContentOptions,
  concealer: Concealer,
  onUnfit: Model['onUnfit'],
): Model {
  const selector = parseLabelSelector(scope.labels);
  return {
    desired: new Desired(),
    options: { ...options, secrets: scope.secrets },
    concealer,
    admits: (labels) => selector({ ...labels }),
    onUnfit,
  };
}

/** The id of the record that carries the labels for this one. */
function labelledBy(id: string): string {
  return id.replace(/^(node\/status|subnet)\//, 'node/info/').replace(/^ingress\/status\//, 'ingress/info/');
}

/** Loads the holdings. Labels are judged only when the selector is new: under an old one, a mismatch is a change. */
export async function takeInventory(
  holdings: Holdings,
  model: Model,
  sources: Map<string, Source>,
  judgeLabels: boolean,
  signal: AbortSignal | undefined,
): Promise<Inventory> {
  const reflections = new Map([...sources.values()].map((source) => [source, new Reflection(model, source.kind)]));
  const sourceOf = sourceFinder(sources);
  const clusters: string[] = [];
  const outside = new Set<string>();
  // Records come in path order, so an info comes before those that go by its labels.
  const isSelected = (id: string, value: unknown): boolean =>
    labelledBy(id) === id
      ? model.admits((value as KubeObject | undefined)?.metadata?.labels)
      : !outside.has(labelledBy(id));
  await holdings.load((id, value) => {
    if (id.startsWith('cluster/')) return void clusters.push(id);
    const source = sourceOf(id);
    const reflection = source && reflections.get(source);
    if (!reflection || (judgeLabels && !isSelected(id, value))) return void outside.add(id);
    reflection.inherited.add(id);
    const shown = shownForm(value);
    if (shown) model.concealer.inherit(shown as KubeObject);
    if (value && id.startsWith('service/')) reflection.assume(value as Stored);
  }, signal);
  return { reflections, clusters, outside };
}

/** Whether stored records may fail this scope's selector without the cluster having changed. */
export function hasNewSelector(scope: ResolvedScope, saved: SavedScope | undefined): boolean {
  return scope.labels !== '' && (scope.labels !== saved?.labels || saved.keptUnselected === true);
}

/** How many of these records lie under each path: a collection, or its part in one namespace. */
export function countByPlace(ids: Iterable<string>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const id of ids) {
    const { collection, namespace } = provenanceOf(id);
    const place = namespace ? `${collection}/${namespace}` : collection;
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

/** The scope leaves out records that an earlier one mirrored, and nobody has said what to do with them. */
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
