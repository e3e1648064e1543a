import { AnnalsError } from '../../errors/index.ts';
import type { KubeObject, ResourceClient, Stored } from '../../k8s/index.ts';
import { textAt } from '../../kinds/index.ts';
import { RESTORE_MANAGER } from '../apply/attribution.ts';
import { identityOf } from '../apply/identity.ts';
import { isRetained, type PastObject, volumeOf } from './past.ts';
import type { RestoreRun } from './run.ts';

const VOLUME = { apiVersion: 'v1', kind: 'PersistentVolume' };

/** How a claim gets back to its data. */
export interface Binding {
  /** The volume that the new claim is to name. */
  volumeName?: string;
  /** Set if that volume is still held for the claim that was deleted, and must first be freed. */
  held?: Stored;
  lost?: string | undefined;
}

function volumes({ clients }: RestoreRun): ResourceClient<KubeObject> {
  return clients.dynamic().resource(VOLUME);
}

/** Finds out what became of a claim's volume. Rejects if its data is there, but the claim cannot have it. */
export async function bindingOf(run: RestoreRun, claim: PastObject, live: Stored | undefined): Promise<Binding> {
  const { registry, rev, signal } = run;
  const name = textAt(claim.object, 'spec.volumeName');
  const wasBound = name !== '' && textAt(claim.object, 'status.phase') === 'Bound';
  if (!wasBound || textAt(live, 'spec.volumeName') === name) return {};
  const volume = await volumes(run).find(name, { signal });
  if (!volume && !live && run.created.has(identityOf({ ...VOLUME, name }))) return { volumeName: name };
  const then = await volumeOf(registry, claim.object, { rev, signal });
  const hasData = isRetained(volume ?? then) && !volume?.metadata.deletionTimestamp;
  if (!hasData) return { lost: `its data: the volume ${name} was not retained, so the claim is a new and empty one` };
  if (live)
    return {
      lost: `its data: it is a new claim. The data is in the volume ${name}. Delete the claim, and restore again`,
    };
  if (!volume) {
    throw new AnnalsError('REFUSED', `Its volume was retained, but is not in the cluster. First restore pv/${name}.`);
  }
  const holder = ['namespace', 'name'].map((field) => textAt(volume, `spec.claimRef.${field}`)).join('/');
  if (holder !== '/' && holder !== `${claim.namespace}/${claim.name}`) {
    throw new AnnalsError('REFUSED', `Its volume ${name} now belongs to the claim ${holder}.`);
  }
  return { volumeName: name, ...(textAt(volume, 'spec.claimRef.uid') && { held: volume }) };
}

/** Lets a volume be bound again. It stays reserved for a claim of the same name. */
export function free(run: RestoreRun, { metadata: { name, resourceVersion } }: Stored): Promise<Stored> {
  const patch = { metadata: { resourceVersion }, spec: { claimRef: { uid: null, resourceVersion: null } } };
  return volumes(run).patch(name, patch, { fieldManager: RESTORE_MANAGER, signal: run.signal });
}
