import { createHash } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { annalsHome } from '../../local/dev/running.ts';
import { waitForLock } from '../../local/system/lock.ts';
import { commandName, shellWord } from '../terminal/text.ts';

/** A token with less time left than this is renewed, so that it does not expire on its way to the gateway. */
const MARGIN_MS = 30_000;

/** What `annals login` keeps for one gateway. */
export interface Login {
  server: string;
  issuer: string;
  clientId: string;
  idToken: string;
  refreshToken: string | undefined;
  /** When the ID token expires, in milliseconds since 1970. */
  expires: number;
}

/** The gateway that a URL leads to, in one spelling. All clusters of a gateway share a login. */
export function gatewayOf(server: string): string {
  const url = URL.parse(server);
  if (url && /^https?:$/.test(url.protocol)) return url.origin + url.pathname.replace(/(\/clusters\/[^/]+)?\/*$/, '');
  throw new AnnalsError(
    'INVALID',
    `${JSON.stringify(server)} is not a gateway's URL. Give one such as https://annals.example.com.`,
  );
}

function fileOf(server: string): string {
  const name = createHash('sha256').update(gatewayOf(server)).digest('hex').slice(0, 32);
  return join(annalsHome(), 'logins', `${name}.json`);
}

function loginAgain(server: string, why: string, cause?: unknown): AnnalsError {
  return new AnnalsError('FORBIDDEN', `${why} Run: ${commandName()} login ${shellWord(gatewayOf(server))}`, { cause });
}

/** The stored login for a gateway, if there is one. */
export async function readLogin(server: string): Promise<Login | undefined> {
  const file = fileOf(server);
  try {
    return JSON.parse(await readFile(file, 'utf8')) as Login;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    // A syntax error's message would quote the file, which holds tokens.
    const reason = error instanceof SyntaxError ? 'it is damaged' : messageOf(error);
    throw loginAgain(server, `The login in ${file} cannot be read: ${reason}.`);
  }
}

/** Stores a login in a file that only its owner can read. Other commands see the old file or the new one, never a part. */
export async function saveLogin(login: Login): Promise<void> {
  const file = fileOf(login.server);
  const draft = `${file}.${process.pid}`;
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFile(draft, JSON.stringify(login), { mode: 0o600 });
  await rename(draft, file);
}

/** Deletes the stored login for a gateway. */
export function forgetLogin(server: string): Promise<void> {
  return rm(fileOf(server), { force: true });
}

/**
 * The token that `annals login` stored for a gateway, or undefined if there is none. An expired token is renewed at
 * the provider first. If that is not possible, this fails with a message that says to log in again.
 */
export async function storedToken(server: string): Promise<string | undefined> {
  const stored = await readLogin(server);
  if (!stored || stored.expires - MARGIN_MS > Date.now()) return stored?.idToken;
  // A provider may take a refresh token only once, and end the login if two commands send the same one.
  const lock = await waitForLock(`${fileOf(server)}.lock`);
  try {
    const latest = await readLogin(server);
    return latest?.idToken === stored.idToken ? await renew(latest) : latest?.idToken;
  } finally {
    await lock.release();
  }
}

async function renew(login: Login): Promise<string> {
  const { server, issuer, refreshToken } = login;
  const expired = (cause?: unknown): AnnalsError => loginAgain(server, `Your login to ${server} has expired.`, cause);
  if (refreshToken === undefined) {
    if (login.expires > Date.now()) return login.idToken;
    throw expired();
  }
  const [{ refreshTokenGrant }, { isWithdrawn, providerFailure }, { providerOf }] = await Promise.all([
    import('openid-client'),
    import('../../gateway/access/oidc/discovery.ts'),
    import('./provider.ts'),
  ]);
  const tokens = await refreshTokenGrant(await providerOf(login), refreshToken).catch((error: unknown) => {
    throw isWithdrawn(error) ? expired(error) : providerFailure(issuer, error);
  });
  if (!tokens.id_token) throw expired();
  const expires = tokens.claims()!.exp * 1000;
  await saveLogin({ ...login, idToken: tokens.id_token, refreshToken: tokens.refresh_token ?? refreshToken, expires });
  return tokens.id_token;
}
