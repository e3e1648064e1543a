/** The programs that Annals can find or install. */
export type Program = 'etcd' | 'etcdctl' | 'kube-apiserver' | 'kube-controller-manager' | 'kubectl';

/** The environment variable that names `program` outright, such as ANNALS_KUBE_APISERVER. */
export function settingFor(program: Program): string {
  return `ANNALS_${program.toUpperCase().replaceAll('-', '_')}`;
}

export function fileNameOf(program: string, platform: NodeJS.Platform = process.platform): string {
  return platform === 'win32' ? `${program}.exe` : program;
}
