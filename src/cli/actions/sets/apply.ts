import { AnnalsError } from '../../../errors/index.ts';
import { apply as applySet } from '../../../sync/apply/apply.ts';
import type { Manifest } from '../../../sync/manifests/manifest.ts';
import { readManifests } from '../../../sync/manifests/read.ts';
import { usageError } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { warn } from '../../terminal/output.ts';
import { type CredentialFlags, credentialsOf } from '../credential-flags.ts';
import { type ReleaseFlags, runRelease } from './release.ts';

interface Options extends ReleaseFlags, CredentialFlags {
  filename: string[];
  set: string;
  namespace?: string;
  recursive?: boolean;
  prune?: boolean;
  allowEmpty?: boolean;
}

/** Reads the manifests. Refuses `--prune` if part of the input may be missing, as its objects would be deleted. */
async function readInput(cli: Invocation, { filename, recursive, prune, allowEmpty }: Options): Promise<Manifest[]> {
  const unread: string[] = [];
  const empty: string[] = [];
  const manifests = await readManifests(filename, {
    recursive,
    onWarning: (warning) => unread.push(warning),
    onEmpty: (path) => empty.push(`There are no objects in ${path === '-' ? 'standard input' : path}.`),
    signal: cli.signal,
  });
  // Apply itself refuses an input that is empty altogether.
  const emptyParts = allowEmpty || manifests.length === 0 ? [] : empty;
  const refuse = (fault: string): never => {
    throw new AnnalsError('REFUSED', `${fault} Otherwise --prune would delete what came from there.`);
  };
  if (prune && unread[0]) refuse(`${unread[0]} Or name the files.`);
  if (prune && emptyParts[0]) refuse(`${emptyParts[0]} Fill it, leave it out, or pass --allow-empty.`);
  for (const warning of [...unread, ...emptyParts]) warn(warning);
  return manifests;
}

export async function apply(cli: Invocation, options: Options): Promise<number> {
  const { set, namespace, prune, allowEmpty } = options;
  if (!prune && (options.pruneNamespaces || options.pruneCrds || options.pruneVolumes)) {
    throw usageError('--prune-namespaces, --prune-crds and --prune-volumes only widen --prune. Pass that too.');
  }
  const credentials = credentialsOf(options);
  const manifests = await readInput(cli, options);
  return runRelease(cli, options, (registry, clients, shared) =>
    applySet(registry, clients, { ...shared, set, manifests, namespace, prune, allowEmpty, credentials }),
  );
}
