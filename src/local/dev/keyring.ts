import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

// Nearly every command loads this module, so it imports nothing heavy.

/** Returns the path of the keyring file, and creates it if need be. The caller must hold the lock on `dataDir`. */
export async function ensureKeyring(dataDir: string): Promise<string> {
  const file = join(dataDir, 'keyring');
  if (existsSync(file)) return file;
  await writeFile(`${file}.new`, `${randomBytes(32).toString('base64')}\n`, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
  return file;
}

/** Reads a dev keyring. Returns undefined if an environment variable names a keyring, which takes precedence. */
export async function readDevKeyring(file: string | undefined): Promise<string | undefined> {
  const isNamed = process.env.ANNALS_KEYRING || process.env.ANNALS_KEYRING_FILE;
  return isNamed || file === undefined ? undefined : readFile(file, 'utf8');
}
