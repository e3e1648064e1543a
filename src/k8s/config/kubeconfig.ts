import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { isFields } from '../../text/index.ts';
import { checkCluster, checkUser } from './kubeconfig-checks.ts';
import type { Kubeconfig, KubeconfigEntry, Sections } from './kubeconfig-file.ts';
import type { RestConfig } from './rest-config.ts';

/** Reads a kubeconfig file; `undefined` if there is none at `path`. */
export async function readKubeconfig(path: string): Promise<Kubeconfig | undefined> {
  const bytes = await readFile(path).catch((cause: unknown) => {
    if (isFields(cause) && cause.code === 'ENOENT') return undefined;
    throw new AnnalsError('INVALID', `Cannot read the kubeconfig ${path}: ${messageOf(cause)}.`, { cause });
  });
  // The parser is loaded only now, as a program in a pod never needs it.
  return bytes && (await import('./kubeconfig-file.ts')).parseKubeconfig(bytes, path);
}

function find<S extends keyof Sections>(files: Kubeconfig[], section: S, name = ''): KubeconfigEntry<S> {
  for (const { entries } of files) {
    const entry = entries[section].get(name);
    if (entry) return entry;
  }
  throw invalid(files, `has no ${section} named "${name}"`, section);
}

function invalid(files: Kubeconfig[], problem: string, section: keyof Sections): AnnalsError {
  const names = files.flatMap(({ entries }) => [...entries[section].keys()]);
  const choices = names.length > 0 ? `Its ${section}s are: ${names.join(', ')}.` : `It defines no ${section}s.`;
  const paths = files.map((file) => file.path).join(', ');
  return new AnnalsError('INVALID', `The kubeconfig ${paths} ${problem}. ${choices}`);
}

/** A path in an entry is relative to the folder of the file that defines the entry. */
function locate(entry: { path: string }, path: string | undefined): string | undefined {
  return path && resolve(dirname(entry.path), path);
}

function userSettings(files: Kubeconfig[], userName: string, cluster: Sections['cluster']): Partial<RestConfig> {
  const entry = find(files, 'user', userName);
  checkUser(entry);
  const { fields: user } = entry;
  const { exec, 'auth-provider': provider } = user;
  return {
    cert: user['client-certificate-data'],
    certFile: locate(entry, user['client-certificate']),
    key: user['client-key-data'],
    keyFile: locate(entry, user['client-key']),
    token: user.token,
    tokenFile: locate(entry, user.tokenFile),
    username: user.username,
    password: user.password,
    authProvider:
      provider?.name === 'oidc' ? { ...provider, savedIn: { path: resolve(entry.path), user: userName } } : provider,
    exec: exec && {
      ...exec,
      // A bare name is looked up on PATH; only a path is relative to the file.
      command: (/[/\\]/.test(exec.command) && locate(entry, exec.command)) || exec.command,
      clusterConfig: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
    },
    impersonate: user.as
      ? { user: user.as, uid: user['as-uid'], groups: user['as-groups'], extra: user['as-user-extra'] }
      : undefined,
  };
}

/** The settings of one context. Files merge as they do for kubectl: the first to define a name wins. */
export function selectContext(files: Kubeconfig[], wanted: string | undefined): RestConfig {
  const name = wanted || files.map((file) => file.currentContext).find(Boolean);
  if (!name) throw invalid(files, 'has no current context, so one must be named', 'context');
  const { fields: context } = find(files, 'context', name);
  const entry = find(files, 'cluster', context.cluster);
  const { fields: cluster } = entry;
  if (!cluster.server) throw invalid(files, `gives no server for cluster "${context.cluster}"`, 'cluster');
  checkCluster(entry);
  return {
    server: cluster.server,
    context: name,
    namespace: context.namespace,
    ca: cluster['certificate-authority-data'],
    caFile: locate(entry, cluster['certificate-authority']),
    tlsServerName: cluster['tls-server-name'],
    insecureSkipTlsVerify: cluster['insecure-skip-tls-verify'],
    proxyUrl: cluster['proxy-url'],
    compression: cluster['disable-compression'] ? false : undefined,
    ...(context.user ? userSettings(files, context.user, cluster) : {}),
  };
}
