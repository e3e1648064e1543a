import { AnnalsError } from '../../../errors/index.ts';
import { apply as applySet } from '../../../sync/apply/apply.ts';
import { readManifests } from '../../../sync/manifests/read.ts';
import { usageError } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { warn } from '../../terminal/output.ts';
import { type ReleaseFlags, runRelease } from './release.ts';

interface Options extends ReleaseFlags {
  filename: string[];
  set: string;
  namespace?: string;
  recursive?: boolean;
  prune?: boolean;
  allowEmpty?: boolean;
}

export async function apply(cli: Invocation, options: Options): Promise<number> {
  const { filename, recursive, set, namespace, prune, allowEmpty } = options;
  if (!prune && (options.pruneNamespaces || options.pruneCrds)) {
    throw usageError('--prune-namespaces and --prune-crds only widen --prune. Pass that too.');
  }
  const unread: string[] = [];
  const onWarning = (warning: string): void => void unread.push(warning);
  const manifests = await readManifests(filename, { recursive, onWarning, signal: cli.signal });
  if (prune && unread.length > 0) {
    throw new AnnalsError(
      'REFUSED',
      `${unread[0]} Or name the files: --prune would delete what came from that folder.`,
    );
  }
  for (const warning of unread) warn(warning);
  return runRelease(cli, options, (registry, clients, shared) =>
    applySet(registry, clients, { ...shared, set, manifests, namespace, prune, allowEmpty }),
  );
}
