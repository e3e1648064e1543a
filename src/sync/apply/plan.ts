import { isDeepStrictEqual } from 'node:util';
import { AnnalsError } from '../../errors/index.ts';
import { KubeApiError, type KubeObject, type ResourceClient, type Stored } from '../../k8s/index.ts';
import { keepLive, scrub, withheldFields } from '../../kinds/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { claimOf, managerOf, STAMP_PREFIX, stampOf } from './attribution.ts';
import { changesBetween } from './changes.ts';
import { beingDeleted } from './failures.ts';
import { describe } from './identity.ts';
import type { Run } from './run.ts';
import type { Target } from './targets.ts';
import type { FieldChange } from './types.ts';

const MOST_READS = 8;

/** A target whose manifest is at hand. */
export type Applicable = Target & { object: NamedObject };

/** What applying one object would do. */
export interface Plan {
  action: 'created' | 'configured' | 'unchanged';
  live?: Stored;
  /** The object as the server would store it. */
  preview: Stored;
  changes: FieldChange[];
  /** The manifest with the stamp that it should carry. */
  body: NamedObject;
  /** The fields whose credentials the manifest lacks, and that keep the value which the cluster has. */
  kept: string[];
}

function stamped(object: NamedObject, set: string, stamp: string): NamedObject {
  const annotations = { ...object.metadata.annotations, [STAMP_PREFIX + set]: stamp };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** The client for a target's type and namespace. */
export function clientFor({ clients }: Run, { apiVersion, kind, namespace }: Target): ResourceClient<KubeObject> {
  return clients.dynamic().resource({ apiVersion, kind }, namespace);
}

/** Applies `body` for the set. What the server says of it may quote its credentials or the live ones, so those are taken out. */
export async function send(
  run: Run,
  target: Target,
  { body, live }: Pick<Plan, 'body' | 'live'>,
  dryRun = false,
): Promise<{ object: Stored; created: boolean }> {
  const { set, rule, forceConflicts: force, signal, onProgress } = run;
  const onWarning = (warning: string): void =>
    onProgress?.({ type: 'warning', message: `${describe(target)}: ${scrub(warning, [body, live], rule)}` });
  try {
    return await clientFor(run, target).apply(body, { fieldManager: managerOf(set), force, dryRun, signal, onWarning });
  } catch (error) {
    if (error instanceof KubeApiError) error.message = scrub(error.message, [body, live], rule);
    throw error;
  }
}

/** The manifest with the cluster's value in place of each credential that is withheld. No placeholder is ever sent. */
function completed(
  { rule }: Run,
  target: Applicable,
  live: Stored | undefined,
): { object: NamedObject; kept: string[] } {
  if (withheldFields(target.object).length === 0) return { object: target.object, kept: [] };
  const { object, kept, missing } = keepLive(target.object, live ?? {}, rule);
  if (missing.length === 0) return { object, kept };
  throw new WithheldError(missing, live !== undefined);
}

/** A manifest has a placeholder, and the cluster no value to put in its place. */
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
export async function planObject(run: Run, target: Applicable, release: number): Promise<Plan> {
  const { set, rule, signal } = run;
  const client = clientFor(run, target);
  for (let reads = 1; ; reads++) {
    const live = await client.find(target.name, { signal });
    if (live?.metadata.deletionTimestamp) throw beingDeleted(target);
    const stamp = live && stampOf(set, live);
    const { object, kept } = completed(run, target, live);
    const fresh = stamped(object, set, String(release));
    const body = stamp ? stamped(object, set, stamp) : fresh;
    const { object: preview, created } = await send(run, target, { body, live }, true);
    if (created) return { action: 'created', preview, changes: [], body: fresh, kept };
    const changes = live ? changesBetween(live, preview, 'status' in object, rule) : [];
    // A write between the two requests would pass for a change of ours.
    const raced = !live || (changes.length > 0 && live.metadata.resourceVersion !== preview.metadata.resourceVersion);
    if (raced && reads < MOST_READS) continue;
    if (!live || changes.length > 0) return { action: 'configured', live, preview, changes, body: fresh, kept };
    const sameClaim = isDeepStrictEqual(claimOf(set, live)?.fieldsV1, claimOf(set, preview)?.fieldsV1);
    return { action: stamp && sameClaim ? 'unchanged' : 'configured', live, preview, changes, body, kept };
  }
}

function someOf(fields: readonly string[]): string {
  return fields.slice(0, 2).join(', ') + (fields.length > 2 ? ` and ${fields.length - 2} more` : '');
}

/** Tells the user of the credentials that a plan leaves as the cluster has them. */
export function keptNote({ kept }: Plan, outcome: string): string | undefined {
  return kept.length > 0 ? `the credentials in ${someOf(kept)} are withheld, so they ${outcome}` : undefined;
}
