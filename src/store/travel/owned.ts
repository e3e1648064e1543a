import { AnnalsError } from '../../errors/index.ts';
import { NONE } from '../../keys/path.ts';
import { parseEnvelope } from '../codec/envelope.ts';
import type { Engine } from '../engine.ts';
import type { Selector } from '../query/selector.ts';
import { readCurrent } from '../read/current.ts';
import { list } from '../read/list.ts';
import type { Touched } from './between.ts';

const MOST_SHOWN = 10;

interface Owned {
  path: string;
  owner: string;
  /** It was there at the revision to restore. */
  existed: boolean;
}

/** Refuses to restore records that have an owner, and says what to do instead. */
export async function refuseOwned(
  engine: Engine,
  selector: Selector,
  touched: readonly Touched[],
  rev: number,
  signal?: AbortSignal,
): Promise<void> {
  const owned = touched.flatMap(({ path, before, after }): Owned[] => {
    const owner = before?.meta.owner ?? after?.meta.owner;
    return owner === undefined ? [] : [{ path, owner, existed: after !== undefined }];
  });
  const path = selector.onlyPath;
  if (path !== undefined && touched.length === 0) {
    const { stored } = await readCurrent(engine.context, engine.context.layout.keyOf(path), undefined, signal);
    const owner = stored && parseEnvelope(stored.bytes)?.annals.owner;
    if (owner !== undefined) owned.push({ path, owner, existed: true });
  }
  if (owned.length === 0) return;

  const remedies = new Set<string>();
  let looked = 0;
  // A workload has many pods, and they all have the same remedy.
  for (; looked < owned.length && remedies.size < MOST_SHOWN; looked++) {
    remedies.add(await remedyFor(engine, owned[looked]!, rev, signal));
  }
  if (looked < owned.length) remedies.add(`(and likewise for ${owned.length - looked} more)`);
  const others = owned.length > 1 ? ` and ${owned.length - 1} more are` : ' is';
  const { owner } = owned[0]!;
  const why =
    owner === 'mirror'
      ? 'mirrored from Kubernetes. Instead, with kubectl pointed at that cluster'
      : `owned by ${owner}. Instead`;
  const lines = [...remedies].map((remedy) => `\n  ${remedy}`).join('');
  throw new AnnalsError('REFUSED', `Nothing was restored: ${owned[0]!.path}${others} ${why}:${lines}`);
}

async function remedyFor(engine: Engine, owned: Owned, rev: number, signal?: AbortSignal): Promise<string> {
  const { path, owner, existed } = owned;
  const [root, namespace, , workload] = path.split('/');
  if (owner !== 'mirror') return `change ${path} through ${owner}`;
  if (root === 'secret') return `apply the Secret of ${path} from its source, as the mirror may withhold its values`;
  const reapply = (source: string): string => `annals get ${source} --at ${rev} -o manifest | kubectl apply -f -`;
  if (root === 'pod' && workload !== NONE) {
    const source = await homeAt(engine, `deployment/${namespace}/*/${workload}`, rev, signal);
    return source ? reapply(source) : `delete the workload ${workload} in ${namespace}, which was not there then`;
  }
  return existed ? reapply(path) : `annals get ${path} -o manifest | kubectl delete -f -`;
}

/** Which Service a workload was filed under need not be the one that its pod was. */
async function homeAt(engine: Engine, pattern: string, rev: number, signal?: AbortSignal): Promise<string | undefined> {
  const { items } = await list(engine.context, engine.snapshots, pattern, { rev, limit: 1, signal });
  return items[0]?.key;
}
