import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';

interface Link {
  /** The two members' own peer URLs. The caller is unknown for a health probe. */
  ends: [callee: string, caller: string | undefined];
  sockets: [Socket, Socket];
}

/** Stands between etcd's members, and can keep any two of them from hearing each other while clients reach both. */
export class PeerNetwork {
  /** How often a connection has been held back. */
  held = 0;
  readonly #servers: Server[] = [];
  readonly #members = new Map<string, string>();
  readonly #links = new Set<Link>();
  #parted: [string, string][] = [];

  /** For the option `advertisePeer` of `startEtcd`. */
  readonly advertise = async (peerUrl: string) => {
    const server = createServer({ noDelay: true }, (socket) => this.#accept(socket, peerUrl));
    this.#servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const advertised = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    this.#members.set(advertised, peerUrl);
    return advertised;
  };

  /** Holds back all that passes between these pairs, and lets everything else pass again. */
  part(pairs: [string, string][]) {
    this.#parted = pairs;
    for (const link of this.#links) this.#regulate(link);
  }

  async [Symbol.asyncDispose]() {
    for (const { sockets } of this.#links) for (const socket of sockets) socket.destroy();
    for (const server of this.#servers) server.close();
  }

  #accept(caller: Socket, peerUrl: string) {
    caller.on('error', () => {});
    caller.once('data', (first) => {
      // A member names itself in each request.
      const from = this.#members.get(/^X-PeerURLs: (\S+)/im.exec(first.toString('latin1'))?.[1] ?? '');
      const callee = connect({ host: '127.0.0.1', port: Number(new URL(peerUrl).port), noDelay: true });
      const link: Link = { ends: [peerUrl, from], sockets: [caller, callee] };
      this.#links.add(link);
      caller.pause().unshift(first);
      for (const [socket, other] of [link.sockets, link.sockets.toReversed()]) {
        socket.on('data', (chunk) => other.write(chunk));
        socket.on('error', () => {});
        socket.on('close', () => (this.#links.delete(link), other.destroy()));
      }
      this.#regulate(link);
    });
  }

  #regulate({ ends, sockets }: Link) {
    const isParted = this.#parted.some((pair) => pair.every((member) => ends.includes(member)));
    if (isParted) this.held++;
    for (const socket of sockets) socket[isParted ? 'pause' : 'resume']();
  }
}
