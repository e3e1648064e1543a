import { hasCode } from '../../errors/index.ts';
import { applicablePart, textAt, withheldFields } from '../../kinds/index.ts';
import type { Fields } from '../../text/index.ts';
import { describeObjectId } from '../apply/identity.ts';
import { someOf } from '../apply/plan.ts';
import { isPlainAccount } from './makers.ts';
import { isRetained, type Past, type PastObject, type PastSource, volumeOf } from './past.ts';

type AsOf = { rev: number | undefined; signal?: AbortSignal | undefined };

/** An object for kubectl, and what the user must know about it. Without a manifest, the object is left out. */
export interface PastManifest {
  manifest?: Fields;
  warning?: string;
}

/** A claim names its retained volume, so that it cannot be bound to an empty one instead. */
export async function manifestOf(registry: PastSource, one: PastObject, asOf: AsOf): Promise<PastManifest> {
  const manifest = applicablePart(one.object, one.authored);
  const volumeName = textAt(one.object, 'spec.volumeName');
  try {
    if (!isRetained(await volumeOf(registry, one.object, asOf))) return { manifest };
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
    const warning =
      `${describeObjectId(one)} was bound to the volume ${volumeName}, which you may not see. If that is retained, set ` +
      'spec.volumeName, or the claim gets an empty volume.';
    return { manifest, warning };
  }
  const warning =
    `${describeObjectId(one)} names its retained volume ${volumeName}. Once the claim has been deleted, a new one stays ` +
    'pending until the volume is freed. `annals restore --apply` does that.';
  return { manifest: { ...manifest, spec: { ...(manifest.spec as Fields), volumeName } }, warning };
}

/** The objects that a restore would write, in its order. */
export async function* manifestsOf(
  registry: PastSource,
  past: Past,
  signal?: AbortSignal,
): AsyncGenerator<PastManifest> {
  for (const one of past.stages.flat()) {
    if (isPlainAccount(one.object)) continue;
    const leftOut = (why: string): PastManifest => ({ warning: `Left out: ${one.key}, since ${why}.` });
    const withheld = withheldFields(applicablePart(one.object));
    if (one.hasRun) yield leftOut('it has finished and would run again');
    else if (one.isWithheld) yield leftOut('its values are withheld');
    else if (withheld.length > 0) yield leftOut(`the credential in ${someOf(withheld)} is withheld`);
    else yield await manifestOf(registry, one, { rev: past.summary.rev, signal });
  }
}
