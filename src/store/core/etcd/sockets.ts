import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { connect, type ConnectionOptions } from 'node:tls';
import { type ChannelCredentials, credentials } from '@grpc/grpc-js';
import { secureContextOf } from '../../../tls/index.ts';
import type { TlsOptions } from '../options.ts';

/**
 * The sockets of one gRPC channel. gRPC closes a socket only when its peer agrees. Each try at a silent peer would
 * therefore leak a socket, and a TLS handshake with no answer would keep the process alive.
 */
export class Sockets {
  /** Makes the channel hand over each socket that it opens. */
  readonly credentials: ChannelCredentials = credentials.createInsecure();
  readonly #endpoint: URL;
  readonly #tls: () => TlsOptions;
  readonly #open = new Set<Socket>();
  #destroyed = false;

  constructor(endpoint: string, tls: () => TlsOptions) {
    this.#endpoint = new URL(endpoint);
    this.#tls = tls;
    // This method is private to gRPC, so package.json pins gRPC's exact version.
    const plain = this.credentials._createSecureConnector.bind(this.credentials);
    this.credentials._createSecureConnector = (...args) => ({
      ...plain(...args),
      connect: async (socket) => ({ socket: await this.#secure(socket), secure: this.#isSecure }),
    });
  }

  destroy(): void {
    this.#destroyed = true;
    for (const socket of this.#open) socket.destroy();
  }

  get #isSecure(): boolean {
    return this.#endpoint.protocol === 'https:';
  }

  async #secure(plain: Socket): Promise<Socket> {
    if (this.#destroyed) throw new Error('the connection was closed');
    const socket = this.#isSecure ? connect({ ...this.#tlsOptions(), socket: plain }) : plain;
    this.#open.add(socket);
    socket.on('error', () => {}).once('close', () => this.#open.delete(socket));
    if (this.#isSecure) await once(socket, 'secureConnect');
    return socket;
  }

  #tlsOptions(): ConnectionOptions {
    const tls = this.#tls();
    const host = tls.serverName ?? this.#endpoint.hostname.replace(/^\[|]$/g, '');
    // An IP address is checked against the certificate like a name, but TLS forbids sending it as the server's name.
    const servername = isIP(host) ? undefined : host;
    return { secureContext: secureContextOf(tls), host, servername, ALPNProtocols: ['h2'] };
  }
}
