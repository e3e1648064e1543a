import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

interface Link {
  client: Socket;
  server: Socket;
  /** A connection that has lost bytes cannot be mended, so it is cut when the fault ends. */
  lostBytes: boolean;
}

/** A loopback TCP proxy in front of one endpoint, which misbehaves on demand until `resume`. */
export class FaultProxy {
  /** The URL to use in place of the target's. */
  endpoint = '';
  /** Connections accepted so far, refused ones not counted. */
  totalConnections = 0;
  /** Bytes that reached the server, and bytes that it sent back, dropped ones included. */
  requestBytes = 0;
  replyBytes = 0;
  readonly #target: URL;
  readonly #links = new Set<Link>();
  readonly #listener = createServer({ noDelay: true }, (client) => this.#accept(client));
  #refusing = false;
  #stalled = false;
  #dropping = false;
  #replyBudget = Infinity;
  #onBudgetSpent = () => {};

  constructor(target: string) {
    this.#target = new URL(target);
  }

  get openConnections() {
    return this.#links.size;
  }

  async listen() {
    await once(this.#listener.listen(0, '127.0.0.1'), 'listening');
    this.endpoint = `${this.#target.protocol}//127.0.0.1:${(this.#listener.address() as AddressInfo).port}`;
    return this;
  }

  /** Closes every open connection. New ones are still accepted. */
  cut() {
    for (const link of this.#links) this.#close(link);
  }

  /** Resets new connections. Open ones go on: call `cut` too for an outage. */
  refuse() {
    this.#refusing = true;
  }

  /** Forwards nothing either way, on new connections too. Sockets stay open and no byte is lost. */
  stall() {
    this.#stalled = true;
    for (const link of this.#links) this.#regulate(link);
  }

  /** Lets requests through and discards replies. */
  dropReplies() {
    this.#dropping = true;
  }

  /** Passes `bytes` more bytes of replies, then cuts every connection, once. Resolves at the cut. */
  cutAfterReplyBytes(bytes: number) {
    this.#replyBudget = bytes;
    return new Promise<void>((resolve) => (this.#onBudgetSpent = resolve));
  }

  /** Ends every fault. Connections that lost replies are cut. */
  resume() {
    this.#refusing = this.#stalled = this.#dropping = false;
    this.#replyBudget = Infinity;
    for (const link of this.#links) {
      if (link.lostBytes) this.#close(link);
      else this.#regulate(link);
    }
  }

  async close() {
    this.cut();
    await new Promise((resolve) => this.#listener.close(resolve));
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  #accept(client: Socket) {
    if (this.#refusing) {
      client.on('error', () => {}).resetAndDestroy();
      return;
    }
    const server = connect({ host: this.#target.hostname, port: Number(this.#target.port), noDelay: true });
    const link = { client, server, lostBytes: false };
    this.#links.add(link);
    this.totalConnections++;
    client.on('data', (chunk) => {
      this.requestBytes += chunk.length;
      server.write(chunk);
      this.#regulate(link);
    });
    server.on('data', (chunk) => this.#reply(link, chunk));
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ] as const) {
      socket.on('drain', () => this.#regulate(link));
      socket.on('error', () => {});
      socket.on('close', () => {
        this.#links.delete(link);
        other.destroySoon();
      });
    }
    this.#regulate(link);
  }

  #reply(link: Link, chunk: Buffer) {
    this.replyBytes += chunk.length;
    if (this.#dropping) {
      link.lostBytes = true;
    } else if (chunk.length <= this.#replyBudget) {
      this.#replyBudget -= chunk.length;
      link.client.write(chunk);
      this.#regulate(link);
    } else {
      this.#links.delete(link);
      link.server.destroy();
      link.client.end(chunk.subarray(0, this.#replyBudget));
      this.#replyBudget = Infinity;
      this.cut();
      this.#onBudgetSpent();
    }
  }

  /** Reads from a socket only while its other side can take more, so that a slow reader is felt by the writer. */
  #regulate({ client, server }: Link) {
    client[this.#stalled || server.writableNeedDrain ? 'pause' : 'resume']();
    server[this.#stalled || client.writableNeedDrain ? 'pause' : 'resume']();
  }

  #close(link: Link) {
    this.#links.delete(link);
    link.client.destroy();
    link.server.destroy();
  }
}

/** Starts a {@link FaultProxy} in front of the URL `target`. */
export function startProxy(target: string) {
  return new FaultProxy(target).listen();
}
