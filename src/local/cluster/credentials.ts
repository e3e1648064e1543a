import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { printYaml } from '../../text/yaml/index.ts';
import type { StaticUser } from './types.ts';

const PRIVATE = { mode: 0o600 };

/** The name of the cluster and of the context in every kubeconfig that we write. */
export const LOCAL_CONTEXT = 'annals-local';

/** A user with the token that the API server knows it by. */
export interface Account extends StaticUser {
  token: string;
}

/** Everyone whom the API server knows. */
export interface Accounts {
  admin: Account;
  /** The controller manager and the kubelet's stand-in have names of their own, so that an audit tells them from people. */
  controllers: Account;
  kubelet: Account;
  others: readonly Account[];
}

export function createAccounts(users: readonly StaticUser[] = []): Accounts {
  const accountFor = (user: StaticUser): Account => ({ ...user, token: randomBytes(24).toString('hex') });
  const master = (name: string): Account => accountFor({ name, groups: ['system:masters'] });
  return {
    admin: master('admin'),
    controllers: master('system:kube-controller-manager'),
    kubelet: master('system:node:stand-in'),
    others: users.map(accountFor),
  };
}

/** The content of the API server's `--token-auth-file`. */
export function tokenTable({ admin, controllers, kubelet, others }: Accounts): string {
  const quote = (field: string): string => `"${field.replaceAll('"', '""')}"`;
  const rows = [admin, controllers, kubelet, ...others].map(({ token, name, groups = [] }) =>
    [token, name, name, ...(groups.length > 0 ? [groups.join(',')] : [])].map(quote).join(','),
  );
  return `${rows.join('\n')}\n`;
}

export async function writeTokenFile(path: string, accounts: Accounts): Promise<void> {
  await writeFile(path, tokenTable(accounts), PRIVATE);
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
      { name: LOCAL_CONTEXT, cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') } },
    ],
    users: [{ name, user: { token } }],
    contexts: [{ name: LOCAL_CONTEXT, context: { cluster: LOCAL_CONTEXT, user: name } }],
    'current-context': LOCAL_CONTEXT,
  };
  await writeFile(path, printYaml(config), PRIVATE);
}
