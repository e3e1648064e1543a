import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../errors/index.ts';
import { decodeText } from '../text/bytes.ts';
import type { ClientTls } from './context.ts';

const PARTS = ['ca', 'cert', 'key'] as const;
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*(-----END CERTIFICATE-----)?/g;

type Part = (typeof PARTS)[number];
type Log = Record<'info' | 'warn', (facts: object, message: string) => void>;

/**
 * Returns a function that gives the certificates as their files hold them now. Call it for each new connection. It
 * gives the same object until a file changes. Files that cannot be used, such as a new certificate whose key has not
 * been written yet, leave the last good ones in force.
 */
export function followFiles<T extends ClientTls>(first: T, files: { [P in Part]?: string }, logger?: Log): () => T {
  // A pipe, such as standard input, can be read only once.
  const followed = PARTS.flatMap((part) => (isRegularFile(files[part]) ? { part, path: files[part]! } : []));
  const paths = followed.map(({ path }) => path).join(', ');
  let current = first;
  let lastFault: string | undefined;
  return () => {
    try {
      const next: ClientTls = { ...current };
      for (const { part, path } of followed) next[part] = decodeText(readFileSync(path), path);
      if (PARTS.some((part) => next[part] !== current[part])) {
        check(next);
        current = next as T;
        logger?.info({ files: paths }, 'Read the changed certificates');
      }
      lastFault = undefined;
    } catch (error) {
      const fault = messageOf(error);
      if (fault !== lastFault) {
        logger?.warn({ files: paths, error: fault }, 'The changed certificates cannot be used, so the old ones stay');
      }
      lastFault = fault;
    }
    return current;
  };
}

function isRegularFile(path: string | undefined): boolean {
  return path !== undefined && statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

function check({ ca, cert, key }: ClientTls): void {
  if (ca !== undefined) certificatesOf(ca, "The authority's file");
  if (cert === undefined || key === undefined) return;
  const [own] = certificatesOf(cert, "The certificate's file");
  if (!own!.checkPrivateKey(createPrivateKey(key))) throw new Error('The key does not belong to the certificate.');
  createSecureContext({ cert, key });
}

/** Node passes over a certificate that is cut short, and takes an empty file of authorities to mean the usual ones. */
function certificatesOf(text: string | Buffer, source: string): X509Certificate[] {
  const found = text.toString().match(CERTIFICATE);
  if (!found) throw new Error(`${source} holds no certificate in PEM form.`);
  return found.map((pem) => new X509Certificate(pem));
}
