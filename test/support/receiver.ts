import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { fetchFor } from '../../src/cli/gateway/fetch.ts';
import type { NotifyFormat } from '../../src/insight/notify/formats.ts';
import { Webhook } from '../../src/insight/notify/webhook.ts';

export interface Received {
  path: string;
  headers: IncomingHttpHeaders;
  text: string;
  body: any;
  at: number;
}

/** A webhook's receiver on loopback, which keeps every request. */
export class Receiver {
  readonly requests: Received[] = [];
  /** Answers a request. The default is 200. */
  answer: (request: Received, response: ServerResponse) => unknown = (_, response) => response.end('ok');
  #port = 0;
  readonly #server;

  /** With a certificate, it speaks HTTPS. */
  constructor(tls?: { cert: Buffer; key: Buffer }) {
    this.#server = (tls ? https.createServer(tls) : createServer()).on('request', this.#receive.bind(this));
  }

  #receive(request: IncomingMessage, response: ServerResponse) {
    let text = '';
    request.setEncoding('utf8').on('data', (part: string) => (text += part));
    request.on('end', () => {
      const received = {
        path: request.url!,
        headers: request.headers,
        text,
        body: JSON.parse(text),
        at: performance.now(),
      };
      this.requests.push(received);
      this.answer(received, response);
    });
  }

  /** Its path stands for the secret part of a real URL. */
  get url() {
    return `http://127.0.0.1:${this.#port}/hooks/T0KEN-in-the-url`;
  }

  /** A webhook that posts here as the command does. */
  async webhook(format?: NotifyFormat) {
    return new Webhook({ url: this.url, format, transport: await fetchFor(new URL(this.url)) });
  }

  /** The titles of the CloudEvents so far. */
  get titles(): string[] {
    return this.requests.map(({ body }) => body.data.title);
  }

  /** Starts listening, on the same port as before if it has been stopped. */
  async start() {
    await once(this.#server.listen(this.#port, '127.0.0.1'), 'listening');
    this.#port = (this.#server.address() as AddressInfo).port;
    return this;
  }

  async stop() {
    this.#server.closeAllConnections();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  [Symbol.asyncDispose]() {
    return this.stop();
  }
}
