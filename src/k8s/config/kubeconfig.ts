import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { isRecord } from '../objects.ts';
import type { ExecPlugin, RestConfig } from './rest-config.ts';

interface Sections {
  context: { cluster?: string; user?: string; namespace?: string };
  cluster: {
    server?: string;
    'certificate-authority'?: string;
    'certificate-authority-data'?: string;
    'tls-server-name'?: string;
    'insecure-skip-tls-verify'?: boolean;
    'proxy-url'?: string;
    'disable-compression'?: boolean;
    extensions?: { name: string; extension: unknown }[];
  };
  user: {
    'client-certificate'?: string;
    'client-certificate-data'?: string;
    'client-key'?: string;
    'client-key-data'?: string;
    token?: string;
    tokenFile?: string;
    username?: string;
    password?: string;
    exec?: ExecPlugin;
    'auth-provider'?: RestConfig['authProvider'];
    as?: string;
    'as-uid'?: string;
    'as-groups'?: string[];
    'as-user-extra'?: Record<string, string[]>;
  };
}

/** One parsed kubeconfig file. */
export interface Kubeconfig {
  path: string;
  content: Record<string, unknown>;
}

/** PowerShell's redirection writes UTF-16, with a byte order mark. */
function decode(bytes: Buffer): string {
  const encoding = bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8';
  return new TextDecoder(encoding).decode(bytes);
}

/** Reads a kubeconfig file; `undefined` if there is none at `path`. */
export async function readKubeconfig(path: string): Promise<Kubeconfig | undefined> {
  try {
    const text = decode(await readFile(path));
    const { parseDocument } = await import('yaml');
    const document = parseDocument(text, { merge: true, uniqueKeys: false });
    const [fault] = document.errors;
    // The parser's own message quotes the line, which may hold a token.
    if (fault) throw new Error(`it is not valid YAML at line ${fault.linePos?.[0].line}`);
    const content: unknown = document.toJS() ?? {};
    if (!isRecord(content)) throw new Error('it is not a mapping of clusters, users and contexts');
    return { path, content };
  } catch (cause) {
    if (isRecord(cause) && cause.code === 'ENOENT') return undefined;
    throw new AnnalsError('INVALID', `Cannot read the kubeconfig ${path}: ${messageOf(cause)}.`, { cause });
  }
}

function entriesOf(file: Kubeconfig, section: keyof Sections): Record<string, unknown>[] {
  const entries = file.content[`${section}s`];
  return Array.isArray(entries) ? entries.filter(isRecord) : [];
}

/** An entry, and how to resolve the paths in it: against the folder of the file that defines it. */
interface Found<S extends keyof Sections> {
  entry: Sections[S];
  locate: (path: string | undefined) => string | undefined;
}

function find<S extends keyof Sections>(files: Kubeconfig[], section: S, name: string | undefined): Found<S> {
  for (const file of files) {
    const named = entriesOf(file, section).find((entry) => String(entry.name) === String(name));
    if (!named) continue;
    const locate = (path: string | undefined): string | undefined => path && resolve(dirname(file.path), path);
    return { entry: (named[section] ?? {}) as Sections[S], locate };
  }
  throw invalid(files, `has no ${section} named "${name ?? ''}"`, section);
}

function invalid(files: Kubeconfig[], problem: string, section: keyof Sections): AnnalsError {
  const names = files.flatMap((file) => entriesOf(file, section).map((entry) => String(entry.name)));
  const choices = names.length > 0 ? `Its ${section}s are: ${names.join(', ')}.` : `It defines no ${section}s.`;
  const paths = files.map((file) => file.path).join(', ');
  return new AnnalsError('INVALID', `The kubeconfig ${paths} ${problem}. ${choices}`);
}

const pem = (base64: string | undefined): string | undefined => base64 && Buffer.from(base64, 'base64').toString();

function userSettings({ entry: user, locate }: Found<'user'>, cluster: Sections['cluster']): Partial<RestConfig> {
  const { exec } = user;
  return {
    cert: pem(user['client-certificate-data']),
    certFile: locate(user['client-certificate']),
    key: pem(user['client-key-data']),
    keyFile: locate(user['client-key']),
    token: user.token,
    tokenFile: locate(user.tokenFile),
    username: user.username,
    password: user.password,
    authProvider: user['auth-provider'],
    exec: exec && {
      ...exec,
      // A bare name is looked up on PATH; only a path is relative to the file.
      command: (/[/\\]/.test(exec.command) && locate(exec.command)) || exec.command,
      clusterConfig: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
    },
    impersonate: user.as
      ? { user: user.as, uid: user['as-uid'], groups: user['as-groups'], extra: user['as-user-extra'] }
      : undefined,
  };
}

/** The settings of one context. Files merge as they do for kubectl: the first to define a name wins. */
export function selectContext(files: Kubeconfig[], wanted: string | undefined): RestConfig {
  const name = wanted || (files.map((file) => file.content['current-context']).find(Boolean) as string | undefined);
  if (!name) throw invalid(files, 'has no current context, so one must be named', 'context');
  const context = find(files, 'context', name).entry;
  const { entry: cluster, locate } = find(files, 'cluster', context.cluster);
  if (!cluster.server) throw invalid(files, `gives no server for cluster "${context.cluster}"`, 'cluster');
  return {
    server: cluster.server,
    context: name,
    namespace: context.namespace,
    ca: pem(cluster['certificate-authority-data']),
    caFile: locate(cluster['certificate-authority']),
    tlsServerName: cluster['tls-server-name'],
    insecureSkipTlsVerify: cluster['insecure-skip-tls-verify'],
    proxyUrl: cluster['proxy-url'],
    compression: cluster['disable-compression'] ? false : undefined,
    ...(context.user ? userSettings(find(files, 'user', context.user), cluster) : {}),
  };
}
