import { join } from 'node:path';
import { run } from '../system/run.ts';
import type { Program } from './programs.ts';

/** conda-forge's package of Prometheus lacks promtool. */
type CondaProgram = Exclude<Program, 'promtool'>;

const PACKAGES: Record<CondaProgram, string> = {
  etcd: 'etcd',
  etcdctl: 'etcd',
  'kube-apiserver': 'kubernetes-server',
  'kube-controller-manager': 'kubernetes-server',
  kubectl: 'kubernetes-client',
  weed: 'seaweedfs',
  helm: 'kubernetes-helm',
};

/** Installs the conda-forge package that holds `program` under `scratch`. Returns the directories with its programs. */
export async function installFromConda(
  program: CondaProgram,
  { micromamba, scratch, signal }: { micromamba: string; scratch: string; signal?: AbortSignal },
): Promise<string[]> {
  const prefix = join(scratch, 'env');
  // A separate root prefix leaves the user's environments and package cache untouched.
  const place = ['--root-prefix', join(scratch, 'root'), '--prefix', prefix];
  const source = ['--override-channels', '--channel', 'conda-forge', PACKAGES[program]];
  await run(micromamba, ['create', '--yes', '--quiet', ...place, ...source], { signal });
  return [join(prefix, 'bin'), join(prefix, 'Library', 'bin')];
}
