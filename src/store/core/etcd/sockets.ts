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
  readonly #tls: ConnectionOptions | undefined;
  readonly #open = new Set<Socket>();
  #destroyed = false;

  constructor(endpoint: string, tls: TlsOptions) {
    const { protocol, hostname } = new URL(endpoint);
    const host = tls.serverName ?? hostname.replace(/^\[|]$/g, '');
    // An IP address is checked against the certificate like a name, but TLS forbids sending it as the server's name.
    const servername = isIP(host) ? undefined : host;
    if (protocol === 'https:')
      this.#tls = { secureContext: secureContextOf(tls), host, servername, ALPNProtocols: ['h2'] };
    // This method is private to gRPC, so package.json pins gRPC's exact version.
    const plain = this.credentials._createSecureConnector.bind(this.credentials);
    this.credentials._createSecureConnector = (...args) => ({
      ...plain(...args),
      connect: async (socket) => ({ socket: await this.#secure(socket), secure: this.#tls !== undefined }),
    });
  }

  destroy(): void {
    this.#destroyed = true;
    for (const socket of this.#open) socket.destroy();
  }

  async #secure(plain: Socket): Promise<Socket> {
    if (this.#destroyed) throw new Error('the connection was closed');
    const socket = this.#tls ? connect({ ...this.#tls, socket: plain }) : plain;
    this.#open.add(socket);
    socket.on('error', () => {}).once('close', () => this.#open.delete(socket));
    if (this.#tls) await once(socket, 'secureConnect');
    return socket;
  }
}
