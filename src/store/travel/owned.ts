import { AnnalsError } from '../../errors/index.ts';
import { NONE } from '../../keys/path.ts';
import { parseEnvelope } from '../codec/envelope.ts';
import type { Engine } from '../engine.ts';
import type { Selector } from '../query/selector.ts';
import { readCurrent } from '../read/current.ts';
import { list } from '../read/list.ts';
import type { Touched } from './between.ts';

const MOST_SHOWN = 10;
/** What the mirror derives, or the cluster registers by itself. There is no manifest to apply. */
const KEPT_BY_CLUSTER = /^(endpoint|node|subnet|cluster|ingress\/status)\//;

/** A record that only its owner may change. */
export interface Owned {
  path: string;
  owner: string;
  /** It was there at the revision to restore. */
  existed: boolean;
}

/** The record, if it has an owner now or had one then. */
export function ownedOf({ path, before, after }: Touched): Owned[] {
  const owner = before?.meta.owner ?? after?.meta.owner;
  return owner === undefined ? [] : [{ path, owner, existed: after !== undefined }];
}

/** Refuses to restore records that have an owner, and says what to do instead. */
export async function refuseOwned(
  engine: Engine,
  selector: Selector,
  touched: readonly Owned[],
  rev: number,
  signal?: AbortSignal,
): Promise<void> {
  const owned = [...touched];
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
  if (KEPT_BY_CLUSTER.test(path)) return `(nothing for the records of ${root}, which follow the cluster)`;
  if (root === 'secret') return `apply the Secret of ${path} from its source, as the mirror may withhold its values`;
  const reapply = (source: string): string => `annals get ${source} --at ${rev} -o manifest | kubectl apply -f -`;
  const remove = `annals get ${path} -o manifest | kubectl delete -f -`;
  if (root !== 'pod' && root !== 'deployment') return existed ? reapply(path) : remove;
  // A path that is new does not make the object new: it may have moved, and must not then be deleted.
  const isBarePod = root === 'pod' && workload === NONE;
  const pattern = isBarePod
    ? `pod/${namespace}/*/*/${path.split('/').at(-1)}`
    : `deployment/${namespace}/*/${workload}`;
  const source = await homeAt(engine, pattern, rev, signal);
  if (source) return reapply(source);
  return root === 'pod' && !isBarePod
    ? `delete the workload ${workload} in ${namespace}, which was not there then`
    : remove;
}

/** Under whichever Service it was filed then. */
async function homeAt(engine: Engine, pattern: string, rev: number, signal?: AbortSignal): Promise<string | undefined> {
  const { items, invalid } = await list(engine, pattern, { rev, limit: 1, signal });
  return (items[0] ?? invalid[0])?.key;
}
