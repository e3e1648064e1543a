import { isDeepStrictEqual } from 'node:util';
import { AnnalsError } from '../../errors/index.ts';
import type { Stored } from '../../k8s/index.ts';
import { isAggregatedRole, keepLive, listAt, withheldFields } from '../../kinds/index.ts';
import { copyJson, fieldAt, isFields } from '../../text/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { ownedFieldsOf, releaseStampOf, STAMP_PREFIX } from './attribution.ts';
import { isAutoscaled } from './autoscaling.ts';
import { changesBetween } from './changes.ts';
import { beingDeleted, isOutdated } from './failures.ts';
import { clientFor, type Delivery, previewOf } from './requests.ts';
import type { ApplyRun } from './run.ts';
import type { Target } from './targets.ts';
import type { FieldChange } from './types.ts';

const MOST_READS = 8;
/** What charts put where a certificate is injected later: nothing, or a line break in base64. */
const EMPTY_BUNDLES: unknown[] = ['', 'Cg=='];

/** A target whose manifest could be read. */
export type Applicable = Target & { object: NamedObject };

/** What applying one object would do. */
export interface ObjectPlan extends Delivery {
  action: 'created' | 'configured' | 'unchanged';
  /** The object as the server would store it. */
  preview: Stored;
  changes: FieldChange[];
  /** The fields whose credentials are missing from the manifest, and which keep the cluster's value. */
  kept: string[];
}

function stamped(object: NamedObject, set: string, stamp: string): NamedObject {
  const annotations = { ...object.metadata.annotations, [STAMP_PREFIX + set]: stamp };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** The manifest without the fields that a controller fills in. Applying those would undo its work, again and again. */
async function withoutControlled(run: ApplyRun, manifest: NamedObject, live: Stored | undefined): Promise<NamedObject> {
  const object = copyJson(manifest);
  if (isAggregatedRole(object)) delete object.rules;
  const callers = [...listAt(object, 'webhooks'), fieldAt(object, 'spec.conversion.webhook')];
  const configs = [
    ...callers.map((caller) => fieldAt(caller, 'clientConfig')),
    object.kind === 'APIService' && object.spec,
  ];
  for (const config of configs) if (isFields(config) && EMPTY_BUNDLES.includes(config.caBundle)) delete config.caBundle;
  if (run.isReconciling && live && isFields(object.spec) && (await isAutoscaled(run, live)))
    delete object.spec.replicas;
  return object;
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
    const { object: whole, kept } = withLiveCredentials(run, target, live);
    const object = await withoutControlled(run, whole, live);
    const fresh = stamped(object, set, String(release));
    const body = stamp ? stamped(object, set, stamp) : fresh;
    const outcome = await previewOf(run, target, { body, live }).catch((error: unknown) => {
      if (reads === MOST_READS || !isOutdated(error)) throw error;
    });
    if (!outcome) continue;
    const { object: preview, created, managers } = outcome;
    if (created) return { action: 'created', preview, changes: [], body: fresh, kept };
    const changes = live ? changesBetween(live, preview, 'status' in object, rule) : [];
    // Someone else's write between the two requests would look like a change of ours.
    const raced = !live || (changes.length > 0 && live.metadata.resourceVersion !== preview.metadata.resourceVersion);
    if (raced && reads < MOST_READS) continue;
    if (!live || changes.length > 0)
      return { action: 'configured', live, preview, changes, body: fresh, managers, kept };
    const sameOwnership = isDeepStrictEqual(ownedFieldsOf(set, live)?.fieldsV1, ownedFieldsOf(set, preview)?.fieldsV1);
    return {
      action: stamp && sameOwnership && !managers ? 'unchanged' : 'configured',
      live,
      preview,
      changes,
      body,
      managers,
      kept,
    };
  }
}

/** Names the first few of some fields. */
export function someOf(fields: readonly string[]): string {
  return fields.slice(0, 2).join(', ') + (fields.length > 2 ? ` and ${fields.length - 2} more` : '');
}

/** Tells the user of the credentials that a plan leaves as the cluster has them. */
export function keptNote({ kept }: ObjectPlan, outcome: string): string | undefined {
  return kept.length > 0 ? `the credentials in ${someOf(kept)} are withheld, so they ${outcome}` : undefined;
}
