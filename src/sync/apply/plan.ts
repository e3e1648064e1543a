import { isDeepStrictEqual } from 'node:util';
import { AnnalsError } from '../../errors/index.ts';
import { KubeApiError, type KubeObject, type ResourceClient, type Stored } from '../../k8s/index.ts';
import { keepLive, scrub, withheldFields } from '../../kinds/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { managerOfSet, ownedFieldsOf, releaseStampOf, STAMP_PREFIX } from './attribution.ts';
import { changesBetween } from './changes.ts';
import { beingDeleted } from './failures.ts';
import { describeObjectId } from './identity.ts';
import type { ApplyRun } from './run.ts';
import type { Target } from './targets.ts';
import type { FieldChange } from './types.ts';

const MOST_READS = 8;

/** A target whose manifest could be read. */
export type Applicable = Target & { object: NamedObject };

/** What applying one object would do. */
export interface ObjectPlan {
  action: 'created' | 'configured' | 'unchanged';
  live?: Stored;
  /** The object as the server would store it. */
  preview: Stored;
  changes: FieldChange[];
  /** The manifest with the stamp that it should carry. */
  body: NamedObject;
  /** The fields whose credentials are missing from the manifest, and which keep the cluster's value. */
  kept: string[];
}

function stamped(object: NamedObject, set: string, stamp: string): NamedObject {
  const annotations = { ...object.metadata.annotations, [STAMP_PREFIX + set]: stamp };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

export function clientFor({ clients }: ApplyRun, { apiVersion, kind, namespace }: Target): ResourceClient<KubeObject> {
  return clients.dynamic().resource({ apiVersion, kind }, namespace);
}

/** Applies `body` for the set. Credentials are removed from the server's warnings and errors, which may quote them. */
export async function send(
  run: ApplyRun,
  target: Target,
  { body, live }: Pick<ObjectPlan, 'body' | 'live'>,
  dryRun = false,
): Promise<{ object: Stored; created: boolean }> {
  const { set, rule, forceConflicts: force, signal, onProgress } = run;
  const onWarning = (warning: string): void =>
    onProgress?.({ type: 'warning', message: `${describeObjectId(target)}: ${scrub(warning, [body, live], rule)}` });
  try {
    const options = { fieldManager: managerOfSet(set), force, dryRun, signal, onWarning };
    return await clientFor(run, target).apply(body, options);
  } catch (error) {
    if (error instanceof KubeApiError) error.message = scrub(error.message, [body, live], rule);
    throw error;
  }
}

/** The manifest with the cluster's value in place of each credential that is withheld. No placeholder is ever sent. */
function withLiveCredentials(
  { rule }: ApplyRun,
  target: Applicable,
  live: Stored | undefined,
): { object: NamedObject; kept: string[] } {
  if (withheldFields(target.object).length === 0) return { object: target.object, kept: [] };
  const { object, kept, missing } = keepLive(target.object, live ?? {}, rule);
  if (missing.length === 0) return { object, kept };
  throw new WithheldError(missing, live !== undefined);
}

/** A manifest has a placeholder, and the cluster has no value to put in its place. */
export class WithheldError extends AnnalsError {
  /** Whether the object is in the cluster. */
  readonly exists: boolean;

  constructor(fields: readonly string[], exists: boolean) {
    super(
      'REFUSED',
      `The credential in ${someOf(fields)} is withheld, and the cluster has none in that same place to keep. Apply a manifest ` +
        'that has it. If it was stored encrypted, put its key in ANNALS_KEYRING.',
    );
    this.exists = exists;
  }
}

/**
 * Asks the server, in a dry run, what applying would change. Only the server knows its defaults, its admission rules
 * and who owns each field. Rejects as the real apply would.
 */
export async function planObject(run: ApplyRun, target: Applicable, release: number): Promise<ObjectPlan> {
  const { set, rule, signal } = run;
  const client = clientFor(run, target);
  for (let reads = 1; ; reads++) {
    const live = await client.find(target.name, { signal });
    if (live?.metadata.deletionTimestamp) throw beingDeleted(target);
    const stamp = live && releaseStampOf(set, live);
    const { object, kept } = withLiveCredentials(run, target, live);
    const fresh = stamped(object, set, String(release));
    const body = stamp ? stamped(object, set, stamp) : fresh;
    const { object: preview, created } = await send(run, target, { body, live }, true);
    if (created) return { action: 'created', preview, changes: [], body: fresh, kept };
    const changes = live ? changesBetween(live, preview, 'status' in object, rule) : [];
    // Someone else's write between the two requests would look like a change of ours.
    const raced = !live || (changes.length > 0 && live.metadata.resourceVersion !== preview.metadata.resourceVersion);
    if (raced && reads < MOST_READS) continue;
    if (!live || changes.length > 0) return { action: 'configured', live, preview, changes, body: fresh, kept };
    const sameOwnership = isDeepStrictEqual(ownedFieldsOf(set, live)?.fieldsV1, ownedFieldsOf(set, preview)?.fieldsV1);
    return { action: stamp && sameOwnership ? 'unchanged' : 'configured', live, preview, changes, body, kept };
  }
}

function someOf(fields: readonly string[]): string {
  return fields.slice(0, 2).join(', ') + (fields.length > 2 ? ` and ${fields.length - 2} more` : '');
}

/** Tells the user of the credentials that a plan leaves as the cluster has them. */
export function keptNote({ kept }: ObjectPlan, outcome: string): string | undefined {
  return kept.length > 0 ? `the credentials in ${someOf(kept)} are withheld, so they ${outcome}` : undefined;
}
