import { isDeepStrictEqual } from 'node:util';
import type { ServerSideApplyOptions, KubeObject, ResourceClient, Stored } from '../../k8s/index.ts';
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
}

function stamped(object: NamedObject, set: string, stamp: string): NamedObject {
  const annotations = { ...object.metadata.annotations, [STAMP_PREFIX + set]: stamp };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** The client for a target's type and namespace. */
export function clientFor({ clients }: Run, { apiVersion, kind, namespace }: Target): ResourceClient<KubeObject> {
  return clients.dynamic().resource({ apiVersion, kind }, namespace);
}

/** How a set's objects are sent. */
export function sendOptions(run: Run, target: Target): ServerSideApplyOptions {
  return {
    fieldManager: managerOf(run.set),
    force: run.forceConflicts,
    signal: run.signal,
    onWarning: (warning) => run.onProgress?.({ type: 'warning', message: `${describe(target)}: ${warning}` }),
  };
}

/**
 * Asks the server, in a dry run, what applying would change. Only the server knows its defaults, its admission rules
 * and who owns each field. Rejects as the real apply would.
 */
export async function planObject(run: Run, target: Applicable, release: number): Promise<Plan> {
  const { set, signal } = run;
  const client = clientFor(run, target);
  const fresh = stamped(target.object, set, String(release));
  for (let reads = 1; ; reads++) {
    const live = await client.find(target.name, { signal });
    if (live?.metadata.deletionTimestamp) throw beingDeleted(target);
    const stamp = live && stampOf(set, live);
    const body = stamp ? stamped(target.object, set, stamp) : fresh;
    const { object: preview, created } = await client.apply(body, { ...sendOptions(run, target), dryRun: true });
    if (created) return { action: 'created', preview, changes: [], body: fresh };
    const changes = live ? changesBetween(live, preview, 'status' in target.object) : [];
    // A write between the two requests would pass for a change of ours.
    const raced = !live || (changes.length > 0 && live.metadata.resourceVersion !== preview.metadata.resourceVersion);
    if (raced && reads < MOST_READS) continue;
    if (!live || changes.length > 0) return { action: 'configured', live, preview, changes, body: fresh };
    const sameClaim = isDeepStrictEqual(claimOf(set, live)?.fieldsV1, claimOf(set, preview)?.fieldsV1);
    return { action: stamp && sameClaim ? 'unchanged' : 'configured', live, preview, changes, body };
  }
}
