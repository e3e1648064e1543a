import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';

/** Where Debian, Red Hat, SUSE, and Alpine or macOS keep the authorities that the machine trusts. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

// As in Go, a file or a folder that cannot be read adds no authority, and is no error.

function certificatesIn(path: string | undefined): string[] {
  try {
    return (path && readFileSync(path, 'utf8').match(CERTIFICATE)) || [];
  } catch {
    return [];
  }
}

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** Node 20 has no call that lists the authorities it trusts. */
function nodeAuthorities(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: () => string[] };
  return getCACertificates?.() ?? [...tls.rootCertificates, ...certificatesIn(process.env.NODE_EXTRA_CA_CERTS)];
}

/**
 * The authorities to trust when none is named: Node's own, those in `SSL_CERT_FILE` or else in the machine's bundle,
 * and those in the folders of `SSL_CERT_DIR`.
 */
export function defaultAuthorities(): string[] {
  const { SSL_CERT_FILE: file, SSL_CERT_DIR: folders = '' } = process.env;
  const files = [...(file ? [file] : SYSTEM_BUNDLES), ...folders.split(delimiter).flatMap(filesIn)];
  const all = [...nodeAuthorities(), ...files.flatMap(certificatesIn)];
  // Most authorities are in several of these places, with their lines broken differently.
  return [...new Map(all.map((pem) => [pem.replaceAll(/\s/g, ''), pem])).values()];
}
