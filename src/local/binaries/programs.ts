/** The programs that Annals can find or install. `weed` is SeaweedFS, an S3 server. It and the last two are for tests. */
export const PROGRAMS = [
  'etcd',
  'etcdctl',
  'kube-apiserver',
  'kube-controller-manager',
  'kubectl',
  'weed',
  'helm',
  'promtool',
] as const;

export type Program = (typeof PROGRAMS)[number];

/** The programs that are installed together with `program`, so that their versions agree. */
export function familyOf(program: Program): Program[] {
  if (program.startsWith('etcd')) return ['etcd', 'etcdctl'];
  return program.startsWith('kube-') ? ['kube-apiserver', 'kube-controller-manager'] : [program];
}

/** The environment variable that gives the path of `program`, such as ANNALS_KUBE_APISERVER. */
export function settingFor(program: Program): string {
  return `ANNALS_${program.toUpperCase().replaceAll('-', '_')}`;
}

export function fileNameOf(program: string, platform: NodeJS.Platform = process.platform): string {
  return platform === 'win32' ? `${program}.exe` : program;
}
