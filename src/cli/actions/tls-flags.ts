import { X509Certificate } from 'node:crypto';
import { AnnalsError } from '../../errors/index.ts';
import type { ServerTls } from '../../gateway/index.ts';
import type { Logger } from '../../store/index.ts';
import { readText } from '../../sync/manifests/text.ts';
import { followFiles } from '../../tls/index.ts';
import { usageError } from '../exit.ts';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

interface TlsFlags {
  tlsCert?: string;
  tlsKey?: string;
  clientCa?: string;
}

/** Reads the files that `--tls-cert`, `--tls-key` and `--client-ca` name. The function that it gives reads them again. */
export async function tlsOf(flags: TlsFlags, logger: Logger): Promise<(() => ServerTls) | undefined> {
  const { tlsCert: cert, tlsKey: key, clientCa: ca } = flags;
  if (cert === undefined && key === undefined) return undefined;
  if (cert === undefined || key === undefined) throw usageError('Give both --tls-cert and --tls-key.');
  const first: ServerTls = { cert: (await readText(cert)).text, key: (await readText(key)).text };
  if (ca !== undefined) first.ca = await readCertificates(ca);
  return followFiles(first, { cert, key, ca }, logger);
}

/** Only the certificates of a PEM file, since the same file may hold a private key. */
export async function readCertificates(path: string | undefined): Promise<string | undefined> {
  if (path === undefined) return undefined;
  try {
    const found = (await readText(path)).text.match(CERTIFICATE) ?? [''];
    return found.map((pem) => new X509Certificate(pem).toString()).join('');
  } catch (cause) {
    if (cause instanceof AnnalsError) throw cause;
    throw new AnnalsError('INVALID', `${path} must hold certificates in PEM form.`, { cause });
  }
}
