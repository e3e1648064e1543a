import { readFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { AnnalsError, checkWhole, messageOf } from '../../errors/index.ts';
import { followFiles } from '../../tls/index.ts';
import type { EtcdSettings } from './etcd/client.ts';
import type { ConnectOptions, TlsOptions } from './options.ts';

/**
 * Idle lanes are deleted after an hour. The longest timeout must be far shorter, as a write needs its lane until then.
 */
const LONGEST_TIMEOUT = 600_000;

/** Connection options with the environment and the defaults filled in. */
export interface Settings extends EtcdSettings {
  prefix: string;
  actor: string;
  keyring: string[];
  connectTimeout: number;
  keeper: boolean | undefined;
  readOnly: boolean;
}

function invalid(message: string): AnnalsError {
  return new AnnalsError('INVALID', message);
}

function variable(name: string): string | undefined {
  return process.env[name] || undefined;
}

function fileIn(name: string, path = variable(name)): string | undefined {
  try {
    return path && readFileSync(path, 'utf8');
  } catch (error) {
    throw invalid(`${name} names a file that cannot be read: ${messageOf(error)}`);
  }
}

function words(list: string | readonly string[] | undefined): string[] {
  return [list ?? []].flat().flatMap((text) => text.split(/[\s,]+/).filter(Boolean));
}

function endpointOf(text: string, secure: boolean): string {
  const address = text.includes('://') ? text : `${secure ? 'https' : 'http'}://${text}`;
  if (address.includes('@')) throw invalid('An endpoint cannot hold a user. Set ANNALS_USERNAME and ANNALS_PASSWORD.');
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.pathname !== '/') {
    throw invalid(
      `${JSON.stringify(text)} is not an etcd endpoint. Write it as http://HOST:PORT or https://HOST:PORT.`,
    );
  }
  if (secure && url.protocol === 'http:') throw invalid(`TLS is set up, but ${text} is plain HTTP. Use https://.`);
  // URL hides a scheme's default port, so the port is read from the text.
  return `${url.protocol}//${url.hostname}:${/:(\d+)\/?$/.exec(address)?.[1] ?? 2379}`;
}

function prefixOf(text: string): string {
  const prefix = text.replace(/\/$/, '');
  if (!/^\/?[\w.:-]+(\/[\w.:-]+)*$/.test(prefix) || prefix.length > 256) {
    throw invalid(`${JSON.stringify(text)} is not a prefix. Use up to 256 letters, digits and "._:-", as in /annals.`);
  }
  if (`${prefix}/`.startsWith('/registry/')) throw invalid('The prefix /registry belongs to Kubernetes. Use another.');
  return prefix;
}

function defaultActor(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run as a user id that has no name.
    return `${process.getuid?.() ?? 'unknown'}@${hostname()}`;
  }
}

function checkTls({ ca, cert, key }: TlsOptions): void {
  if (!cert !== !key) throw invalid('A client certificate and its key must be given together.');
  for (const [name, text] of Object.entries({ ca, cert, key })) {
    if (text && !text.includes('-----BEGIN ')) {
      throw invalid(
        `The TLS ${name} is not PEM. tls.${name} takes the text, and tls.${name}File or ANNALS_${name.toUpperCase()}_FILE a path.`,
      );
    }
  }
  try {
    if (cert) createSecureContext({ cert, key });
  } catch (error) {
    throw invalid(
      `The client certificate and key cannot be used: ${messageOf(error)}. Give a matching, unencrypted pair.`,
    );
  }
}

/** Reads and checks the certificates. The function that it gives reads their files again. */
function tlsOf({ tls: given, logger }: ConnectOptions): () => TlsOptions {
  const tls = { ...given };
  const files: Record<string, string | undefined> = {};
  for (const part of ['ca', 'cert', 'key'] as const) {
    const source = given ? `tls.${part}File` : `ANNALS_${part.toUpperCase()}_FILE`;
    const path = given ? given[`${part}File`] : variable(source);
    if (!path) continue;
    if (tls[part]) throw invalid(`Give either tls.${part} or ${source}, not both.`);
    tls[part] = fileIn(source, path);
    if (!tls[part]) throw invalid(`${source} names an empty file, ${path}.`);
    files[part] = resolve(path);
  }
  checkTls(tls);
  return followFiles(tls, files, logger);
}

export function resolveSettings(options: ConnectOptions): Settings {
  const tls = tlsOf(options);
  const secure = Boolean(options.tls ?? tls().ca ?? tls().cert);
  const endpoints = words(options.endpoints ?? variable('ANNALS_ENDPOINTS')).map((text) => endpointOf(text, secure));
  if (endpoints.length === 0) throw invalid('No etcd endpoints are set. Pass endpoints, or set ANNALS_ENDPOINTS.');

  const { connectTimeout = 3000, timeout = Number(variable('ANNALS_TIMEOUT') ?? 15_000) } = options;
  checkWhole(options.timeout === undefined ? 'ANNALS_TIMEOUT, in milliseconds,' : 'timeout', timeout, 1);
  checkWhole('connectTimeout', connectTimeout, 1);
  if (timeout > LONGEST_TIMEOUT) throw invalid(`timeout may be at most ${LONGEST_TIMEOUT} milliseconds.`);

  const username = variable('ANNALS_USERNAME');
  return {
    endpoints,
    tls,
    auth: options.auth ?? (username ? { username, password: variable('ANNALS_PASSWORD') ?? '' } : undefined),
    prefix: prefixOf(options.prefix ?? variable('ANNALS_PREFIX') ?? '/annals'),
    actor: options.actor ?? variable('ANNALS_ACTOR') ?? defaultActor(),
    keyring: words(options.keyring ?? variable('ANNALS_KEYRING') ?? fileIn('ANNALS_KEYRING_FILE')),
    timeout,
    connectTimeout,
    keeper: options.readOnly ? false : options.keeper,
    readOnly: options.readOnly ?? false,
  };
}
