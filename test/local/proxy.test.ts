import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { type FaultProxy, startProxy } from '../support/proxy.ts';

let heard = '';
let proxy: FaultProxy;
const echo = createServer((socket) => {
  socket.on('error', () => {});
  socket.on('data', (chunk) => (heard += chunk.toString())).pipe(socket);
});

beforeEach(async () => {
  heard = '';
  await once(echo.listen(0, '127.0.0.1'), 'listening');
  proxy = await startProxy(`http://127.0.0.1:${(echo.address() as AddressInfo).port}`);
});
afterEach(async () => {
  await proxy.close();
  await once(echo.close(), 'close');
});

function send(text: string) {
  const socket = connect(Number(new URL(proxy.endpoint).port), '127.0.0.1').on('error', () => {});
  const client = { socket, received: '', closed: new Promise((resolve) => socket.on('close', resolve)) };
  socket.on('data', (chunk) => (client.received += chunk.toString())).write(text);
  return client;
}

test('refusing spares open connections, and cutting spares new ones', async () => {
  const open = send('a');
  await expect.poll(() => open.received).toBe('a');
  proxy.refuse();
  await send('lost').closed;
  open.socket.write('b');
  await expect.poll(() => open.received).toBe('ab');
  proxy.resume();
  proxy.cut();
  await open.closed;
  const later = send('c');
  await expect.poll(() => later.received).toBe('c');
  expect([heard, proxy.openConnections, proxy.totalConnections]).toEqual(['abc', 1, 2]);
});

test('a stall holds bytes back without losing them', async () => {
  proxy.stall();
  const client = send('held');
  await expect.poll(() => proxy.openConnections).toBe(1);
  // A round trip that bypasses the proxy gives held bytes the time to leak.
  const direct = connect((echo.address() as AddressInfo).port, '127.0.0.1').end('direct');
  await once(direct.resume(), 'close');
  expect(heard).toBe('direct');
  proxy.resume();
  await expect.poll(() => client.received).toBe('held');
});

test('a dropped reply follows a request that arrived, and its connection is cut on resuming', async () => {
  proxy.dropReplies();
  const client = send('write');
  await expect.poll(() => proxy.replyBytes).toBe(5);
  proxy.resume();
  await client.closed;
  expect([heard, client.received]).toEqual(['write', '']);
});

test('a cut can fall inside a reply', async () => {
  const cut = proxy.cutAfterReplyBytes(3);
  const client = send('abcdef');
  await Promise.all([cut, client.closed]);
  expect(client.received).toBe('abc');
});
