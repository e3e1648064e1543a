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
  const onUnreadFolder = (warning: string): void => {
    if (!prune) return warn(warning);
    throw new AnnalsError('REFUSED', `${warning} Or name the files: --prune would delete what came from that folder.`);
  };
  const manifests = await readManifests(filename, { recursive, onWarning: onUnreadFolder, signal: cli.signal });
  return runRelease(cli, options, (registry, clients, shared) =>
    applySet(registry, clients, { ...shared, set, manifests, namespace, prune, allowEmpty }),
  );
}
