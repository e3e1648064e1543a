import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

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
  readonly #server = createServer((request, response) => {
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
  });

  /** Its path stands for the secret part of a real URL. */
  get url() {
    return `http://127.0.0.1:${this.#port}/hooks/T0KEN-in-the-url`;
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
