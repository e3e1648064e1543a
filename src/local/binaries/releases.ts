import { fileNameOf, type Program } from './programs.ts';

const ETCD_VERSION = 'v3.5.21';
const KUBERNETES_VERSION = 'v1.34.1';
const HELM_VERSION = 'v3.19.0';
const PROMETHEUS_VERSION = '3.5.0';

/** A file that a program's makers publish. */
export interface ProgramRelease {
  url: string;
  /** A file with the digest alone, or with lines of `DIGEST  NAME`. */
  checksumUrl: string;
  algorithm: 'sha256' | 'sha512';
  /** For an archive, the directory inside it that holds the programs. Otherwise the file is the program. */
  archiveDirectory?: string;
}

/** An operating system and a processor, as Node names them. */
export interface Machine {
  platform: NodeJS.Platform;
  arch: string;
}

/** Go's names for the processors that have releases on each system. */
const ARCHITECTURES: Partial<Record<NodeJS.Platform, Record<string, string>>> = {
  linux: { x64: 'amd64', arm64: 'arm64', ppc64: 'ppc64le', s390x: 's390x' },
  darwin: { x64: 'amd64', arm64: 'arm64' },
  win32: { x64: 'amd64', arm64: 'amd64' },
};

/** The official release of `program` for a machine, if there is one. */
export function officialRelease(program: Program, { platform, arch }: Machine): ProgramRelease | undefined {
  // SeaweedFS is installed only from conda-forge.
  if (program === 'weed') return undefined;
  const goArch = ARCHITECTURES[platform]?.[arch];
  if (goArch === undefined) return undefined;
  const os = platform === 'win32' ? 'windows' : platform;

  if (program === 'etcd' || program === 'etcdctl') {
    const base = `https://github.com/etcd-io/etcd/releases/download/${ETCD_VERSION}`;
    const name = `etcd-${ETCD_VERSION}-${os}-${goArch}`;
    const url = `${base}/${name}.${os === 'linux' ? 'tar.gz' : 'zip'}`;
    return { url, checksumUrl: `${base}/SHA256SUMS`, algorithm: 'sha256', archiveDirectory: name };
  }
  if (program === 'helm') {
    const name = `${os}-${goArch}`;
    const url = `https://get.helm.sh/helm-${HELM_VERSION}-${name}.${os === 'windows' ? 'zip' : 'tar.gz'}`;
    return { url, checksumUrl: `${url}.sha256sum`, algorithm: 'sha256', archiveDirectory: name };
  }
  if (program === 'promtool') {
    const base = `https://github.com/prometheus/prometheus/releases/download/v${PROMETHEUS_VERSION}`;
    const name = `prometheus-${PROMETHEUS_VERSION}.${os}-${goArch}`;
    const url = `${base}/${name}.tar.gz`;
    return { url, checksumUrl: `${base}/sha256sums.txt`, algorithm: 'sha256', archiveDirectory: name };
  }
  if (os === 'linux' || program === 'kubectl') {
    const url = `https://dl.k8s.io/release/${KUBERNETES_VERSION}/bin/${os}/${goArch}/${fileNameOf(program, platform)}`;
    return { url, checksumUrl: `${url}.sha256`, algorithm: 'sha256' };
  }
  // Kubernetes releases servers for Linux alone, but its envtest archives have the API server for other systems.
  if (program === 'kube-apiserver') {
    const tag = `envtest-${KUBERNETES_VERSION}`;
    const url = `https://github.com/kubernetes-sigs/controller-tools/releases/download/${tag}/${tag}-${os}-${goArch}.tar.gz`;
    return { url, checksumUrl: `${url}.sha512`, algorithm: 'sha512', archiveDirectory: 'controller-tools/envtest' };
  }
  return undefined;
}

/** The same release on a mirror, where `https://HOST/PATH` is found at `MIRROR/HOST/PATH`. */
export function onMirror(release: ProgramRelease, mirror: string): ProgramRelease {
  const move = (url: string): string => `${mirror.replace(/\/+$/, '')}/${url.slice('https://'.length)}`;
  return { ...release, url: move(release.url), checksumUrl: move(release.checksumUrl) };
}
