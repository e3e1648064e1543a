import { once } from 'node:events';
import { createServer } from 'node:http';
import { Agent, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { type Place, servers } from './support.ts';

/** Gives the status with which to fail a request, or nothing to let it through. */
type Fault = (url: URL) => number | undefined;

/** Clients whose requests pass through a proxy that can fail them, as the real server cannot be made to. */
export async function faultyClients(place: Place) {
  const { server, ca, token } = servers.cluster;
  const agent = new Agent({ ca, keepAlive: true });
  const control = { fault: undefined as Fault | undefined, failed: 0, cut: () => proxy.closeAllConnections() };
  const proxy = createServer((incoming, reply) => {
    const url = new URL(incoming.url!, server);
    const code = control.fault?.(url);
    if (code) {
      control.failed++;
      reply.writeHead(code, { 'content-type': 'application/json' });
      return void reply.end(
        JSON.stringify({ kind: 'Status', status: 'Failure', code, message: `Failed with ${code}.` }),
      );
    }
    const headers = { accept: incoming.headers.accept ?? '*/*', authorization: `Bearer ${token}` };
    const upstream = request(url, { agent, headers }, (answer) => {
      reply.writeHead(answer.statusCode!, answer.headers).flushHeaders();
      answer.on('error', () => reply.destroy()).pipe(reply);
    });
    reply.on('close', () => reply.writableFinished || upstream.destroy());
    upstream.on('error', () => reply.destroy()).end();
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  place.defer(() => {
    proxy.close().closeAllConnections();
    agent.destroy();
  });
  const clients = await place.clients({ server: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` });
  return Object.assign(control, { clients });
}
