import { assertCRD, KubeApiError, type Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { scrub } from '../../kinds/index.ts';
import { RESTORE_MANAGER } from '../apply/attribution.ts';
import { describeObjectId, isCrd } from '../apply/identity.ts';
import { clientFor } from '../apply/requests.ts';
import { concernsAddress } from '../apply/taken-address.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { withOldAddresses } from './body.ts';
import type { PastObject } from './past.ts';
import type { RestoreRun } from './run.ts';

/** What the cluster stored, or would store. */
export interface Sent {
  object: Stored;
  note?: string;
}

/**
 * Creates an object, or replaces the live one. Unlike an apply, a replacement also removes the fields that others have
 * added. Credentials are removed from the server's warnings and errors, which may quote them.
 */
export async function send(
  run: RestoreRun,
  one: PastObject,
  { body, live, dryRun }: { body: NamedObject; live: Stored | undefined; dryRun: boolean },
): Promise<Sent> {
  const { clients, rule, timeout, signal, onProgress } = run;
  const clean = (message: string): string =>
    groupKind(one) === 'Secret' ? message.split('\n', 1)[0]! : scrub(message, [body, live], rule);
  const onWarning = (warning: string): void => {
    if (!dryRun) onProgress?.({ type: 'warning', message: `${describeObjectId(one)}: ${clean(warning)}` });
  };
  const write = async (object: NamedObject): Promise<Stored> => {
    const options = { fieldManager: RESTORE_MANAGER, dryRun, signal, onWarning };
    try {
      return await clientFor(run, one)[live ? 'replace' : 'create'](object, options);
    } catch (error) {
      if (error instanceof KubeApiError) error.message = clean(error.message);
      throw error;
    }
  };

  if (isCrd(one)) {
    const [crds, crd]: [ReturnType<typeof clients.crd>, unknown] = [clients.crd({ timeout }), body];
    assertCRD(crd);
    if (live && dryRun) await crds.check(crd, { allowBreakingChanges: run.force, signal });
    const object = await write(body);
    if (!dryRun) await crds.waitUntilReady(one.name, { signal });
    return { object };
  }
  const addressed = withOldAddresses(body, one.object, live);
  try {
    return { object: await write(addressed ?? body) };
  } catch (error) {
    if (!addressed || !concernsAddress(error)) throw error;
    return {
      object: await write(body),
      note: 'its old address or node port is taken, so the cluster assigns new ones',
    };
  }
}
