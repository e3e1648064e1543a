import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { retry } from '../../../async/index.ts';
import { decodeText } from '../../../text/bytes.ts';
import { fieldAt, isFields } from '../../../text/index.ts';
import { AS_KUBECONFIG, parseDocuments, printYaml } from '../../../text/yaml/index.ts';
import type { OidcSettings, OidcTokens } from './issuer.ts';

const LOCK_PATIENCE_MS = 2000;

/** A kubeconfig file, and the name of a user in it. */
interface Place {
  path: string;
  user: string;
}

/** Reads the file. `saved` is the user's settings inside `documents`, unless the user now has another login. */
function open({ path, user }: Place, login: OidcSettings): { documents: unknown[]; saved: OidcSettings | undefined } {
  const text = decodeText(readFileSync(path), path);
  const documents = parseDocuments(text, path, { meaning: AS_KUBECONFIG }).map(({ value }) => value);
  const users = fieldAt(documents[0], 'users');
  const entry: unknown = Array.isArray(users) ? users.find((item) => fieldAt(item, 'name') === user) : undefined;
  const config = fieldAt(entry, 'user.auth-provider.config');
  const isSame = isFields(config) && ['idp-issuer-url', 'client-id'].every((name) => config[name] === login[name]);
  return { documents, saved: isSame ? (config as OidcSettings) : undefined };
}

/** The tokens that the kubeconfig now holds for this login. Undefined if it cannot be read, or has no such login. */
export function readSavedTokens(place: Place, login: OidcSettings): OidcTokens | undefined {
  const text = (value: unknown): string => (typeof value === 'string' ? value : '');
  try {
    const { saved } = open(place, login);
    return saved && { 'id-token': text(saved['id-token']), 'refresh-token': text(saved['refresh-token']) };
  } catch {
    return undefined;
  }
}

/**
 * Writes the tokens into the kubeconfig as kubectl does: under kubectl's lock file, and in place, so that the file keeps
 * its owner, its mode and its links. Nothing is awaited under the lock, so an exit cannot leave the lock behind.
 */
export function saveTokens(place: Place, login: OidcSettings, tokens: OidcTokens): Promise<void> {
  const lock = `${place.path}.lock`;
  const save = async (): Promise<void> => {
    writeFileSync(lock, '', { flag: 'wx' });
    try {
      const { documents, saved } = open(place, login);
      if (!saved) return;
      Object.assign(saved, tokens);
      writeFileSync(place.path, documents.map(printYaml).join('---\n'));
    } finally {
      rmSync(lock, { force: true });
    }
  };
  const when = (error: unknown): boolean => isFields(error) && error.code === 'EEXIST';
  return retry(save, { when, deadline: performance.now() + LOCK_PATIENCE_MS });
}
