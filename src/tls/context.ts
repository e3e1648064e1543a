import { createSecureContext, type SecureContext } from 'node:tls';
import { defaultAuthorities } from './authorities.ts';

/** Whom a client trusts, and the certificate that it presents, all as PEM. */
export interface ClientTls {
  ca?: string | Buffer | undefined;
  cert?: string | Buffer | undefined;
  key?: string | Buffer | undefined;
}

const contexts = new WeakMap<ClientTls, SecureContext>();

/**
 * The context for a client's connections, which trusts what kubectl and etcdctl would. Any certificate in `ca` ends a
 * chain, even an intermediate one. Parsing certificates is slow, so each settings object gets its context only once.
 */
export function secureContextOf(settings: ClientTls): SecureContext {
  let context = contexts.get(settings);
  if (!context) {
    const { ca, cert, key } = settings;
    context = createSecureContext({ ca: ca || defaultAuthorities(), cert, key, allowPartialTrustChain: true });
    contexts.set(settings, context);
  }
  return context;
}
