import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { stringify } from 'yaml';
import type { StaticUser } from './types.ts';

const PRIVATE = { mode: 0o600 };
const CONTEXT = 'annals-local';

/** A user with the token that the API server knows it by. */
export interface Account extends StaticUser {
  token: string;
}

export function accountFor(user: StaticUser): Account {
  return { ...user, token: randomBytes(24).toString('hex') };
}

/** Writes the file for the API server's `--token-auth-file`. */
export async function writeTokenFile(path: string, accounts: readonly Account[]): Promise<void> {
  const quote = (field: string): string => `"${field.replaceAll('"', '""')}"`;
  const rows = accounts.map(({ token, name, groups = [] }) =>
    [token, name, name, ...(groups.length > 0 ? [groups.join(',')] : [])].map(quote).join(','),
  );
  await writeFile(path, `${rows.join('\n')}\n`, PRIVATE);
}

/** Writes the key that signs service-account tokens, unless an earlier start left one. */
export async function ensureSigningKey(path: string): Promise<void> {
  if (existsSync(path)) return;
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  await writeFile(path, privateKey.export({ type: 'sec1', format: 'pem' }), PRIVATE);
}

export async function writeKubeconfig(
  path: string,
  { name, token }: Account,
  { server, ca }: { server: string; ca: string },
): Promise<void> {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      { name: CONTEXT, cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') } },
    ],
    users: [{ name, user: { token } }],
    contexts: [{ name: CONTEXT, context: { cluster: CONTEXT, user: name } }],
    'current-context': CONTEXT,
  };
  await writeFile(path, stringify(config), PRIVATE);
}
