import { readFile } from 'node:fs/promises';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { runExecPlugin } from './exec-plugin.ts';
import type { OidcLogin } from './oidc/login.ts';
import type { RestConfig } from './rest-config.ts';

const REREAD_AFTER = 60_000;
const EXPIRY_MARGIN = 10_000;
/** However soon a credential expires, it is renewed no more often than this. */
const SHORTEST_LIFE = 1000;

/** What one request needs to trust the server and be trusted by it. */
export interface ClientCredential {
  ca?: string;
  cert?: string;
  key?: string;
  authorization?: string;
  expires: number;
}

async function readSetting(what: string, path: string | undefined): Promise<string | undefined> {
  if (!path) return undefined;
  return readFile(path, 'utf8').catch((cause: unknown) => {
    throw new AnnalsError('INVALID', `Cannot read the Kubernetes ${what} file: ${messageOf(cause)}`, { cause });
  });
}

/** A program without type checks may pass anything. The message never quotes the value. */
function checkTexts(config: RestConfig): void {
  for (const name of ['token', 'tokenFile', 'username', 'caFile', 'certFile', 'keyFile'] as const) {
    const value: unknown = config[name] ?? '';
    if (typeof value !== 'string') {
      throw new AnnalsError('INVALID', `The Kubernetes setting ${name} must be text, but its type is ${typeof value}.`);
    }
  }
}

/** When to renew a credential that ends at `expiry`. */
function renewalTime(expiry: number): number {
  return Math.max(expiry - EXPIRY_MARGIN, Date.now() + SHORTEST_LIFE);
}

/** Loads credentials once for all concurrent requests, and again when they expire or are rejected. */
export class ClientCredentials {
  readonly #config: RestConfig;
  readonly #closed: AbortSignal;
  readonly #warn: (warning: string) => void;
  #lastFileToken: string | undefined;
  #oidc: OidcLogin | undefined;
  #current: ClientCredential | undefined;
  #loading: Promise<ClientCredential> | undefined;

  constructor(config: RestConfig, closed: AbortSignal, warn: (warning: string) => void = () => {}) {
    checkTexts(config);
    this.#config = config;
    this.#warn = warn;
    this.#closed = closed;
  }

  /** The command of the credential plugin, while requests are waiting for it. */
  get awaitedPlugin(): string | undefined {
    return this.#loading && this.#config.exec?.command;
  }

  /** Whether the next request may have to wait for the credential plugin. */
  get needsPlugin(): boolean {
    return this.#config.exec !== undefined && Date.now() >= (this.#current?.expires ?? 0);
  }

  async get(): Promise<ClientCredential> {
    if (this.#current && Date.now() < this.#current.expires) return this.#current;
    this.#loading ??= this.#load()
      .then((credential) => (this.#current = credential))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** Replaces a credential that the server rejected. Resolves to whether the new one differs. */
  async renew(rejected: ClientCredential): Promise<boolean> {
    if (this.#current === rejected) this.#current = undefined;
    const { authorization, cert } = await this.get();
    return authorization !== rejected.authorization || cert !== rejected.cert;
  }

  async #load(): Promise<ClientCredential> {
    const config = this.#config;
    const token = await this.#token();
    const credential: ClientCredential = {
      ca: config.ca || (await readSetting('certificate authority', config.caFile)),
      cert: config.cert || (await readSetting('client certificate', config.certFile)),
      key: config.key || (await readSetting('client key', config.keyFile)),
      expires: Date.now() + REREAD_AFTER,
    };
    if (token) return { ...credential, authorization: `Bearer ${token}` };
    if (config.username) {
      const pair = Buffer.from(`${config.username}:${config.password ?? ''}`);
      return { ...credential, authorization: `Basic ${pair.toString('base64')}` };
    }
    const hasCertificate = Boolean(credential.cert && credential.key);
    const { authProvider, exec } = config;
    if (authProvider?.name === 'oidc') {
      this.#oidc ??= new (await import('./oidc/login.ts')).OidcLogin(authProvider, this.#warn);
      const { idToken, expiry } = await this.#oidc.current(EXPIRY_MARGIN, this.#closed);
      const expires = Math.min(credential.expires, renewalTime(expiry));
      return { ...credential, authorization: `Bearer ${idToken}`, expires };
    }
    if (authProvider) {
      const authorization = await this.#askProvider();
      if (authorization || hasCertificate) return { ...credential, authorization };
      const advice = 'Replace it with a credential plugin.';
      throw new AnnalsError('INVALID', `The auth-provider "${authProvider.name}" gives no credentials. ${advice}`);
    }
    if (!exec || hasCertificate) return credential;
    const status = await runExecPlugin(exec, { config, ca: credential.ca }, this.#closed);
    return {
      ca: credential.ca,
      cert: status.clientCertificateData || undefined,
      key: status.clientKeyData || undefined,
      authorization: status.token ? `Bearer ${status.token}` : undefined,
      expires: renewalTime(Date.parse(status.expirationTimestamp ?? '') || Infinity),
    };
  }

  /** As with kubectl, the file comes first. A missing or empty file is an error only if there is no other token. */
  async #token(): Promise<string | undefined> {
    const { token, tokenFile } = this.#config;
    const fallback = this.#lastFileToken || token?.trim();
    if (!tokenFile) return fallback;
    try {
      const read = (await readSetting('token', tokenFile))?.trim();
      if (!read) throw new AnnalsError('INVALID', `The Kubernetes token file ${tokenFile} is empty.`);
      return (this.#lastFileToken = read);
    } catch (error) {
      if (fallback) return fallback;
      throw error;
    }
  }

  /** `@kubernetes/client-node` implements the providers other than `oidc`. It stores refreshed tokens in `authProvider`. */
  async #askProvider(): Promise<string | undefined> {
    const { KubeConfig } = await import('@kubernetes/client-node');
    const { server, authProvider } = this.#config;
    const library = new KubeConfig();
    library.loadFromClusterAndUser({ name: 'cluster', server, skipTLSVerify: true }, { name: 'user', authProvider });
    const headers: Record<string, string> = {};
    await library.applyToHTTPSOptions({ headers }).catch((cause: unknown) => {
      throw new AnnalsError('FORBIDDEN', `The ${authProvider?.name} login failed: ${messageOf(cause)}`, { cause });
    });
    return headers.Authorization;
  }
}
