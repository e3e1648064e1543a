import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { request, type RequestOptions } from 'node:http';
import { request as secureRequest } from 'node:https';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect, type ConnectOptions } from 'annals';
import { type GatewayOptions, type ListenOptions, serveGateway } from 'annals/gateway';
import { startEtcd } from 'annals/testing';
import { createParser } from 'eventsource-parser';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { generateKey } from '../../src/store/core/codec/keyring.ts';
import { compact } from '../support/registry.ts';

/** The path of a program on PATH, or in the folder where Debian keeps servers. */
export function installed(name: string) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Starts one etcd for the file. Each test gets a prefix of its own, and what it opens is closed after it. */
export function useEtcd() {
  let etcd: Awaited<ReturnType<typeof startEtcd>>;
  beforeAll(async () => void (etcd = await startEtcd()));
  afterAll(() => etcd?.stop());

  async function open(options: ConnectOptions = {}) {
    const prefix = options.prefix ?? `/${randomUUID()}`;
    const registry = await connect({
      endpoints: etcd.endpoints,
      actor: 'test',
      connectTimeout: 30_000,
      ...options,
      prefix,
    });
    onTestFinished(() => registry.close());
    return { registry, prefix };
  }

  return {
    get etcd() {
      return etcd;
    },
    open,
    /** A registry with a gateway before it. */
    setUp: async (options: GatewayOptions & ListenOptions = {}, connection: ConnectOptions = {}) => {
      const { registry, prefix } = await open(connection);
      return { registry, prefix, ...(await serve({ registry, ...options })) };
    },
    /** Makes etcd forget all its own history. */
    compact: () => compact(etcd),
  };
}

/** A gateway on a free port, closed after the test. */
export async function serve(options: GatewayOptions & ListenOptions) {
  const gateway = await serveGateway({ port: 0, ...options });
  onTestFinished(() => gateway.close());
  return { gateway, url: gateway.url, ...caller(gateway.url) };
}

/** Requests to a gateway, with these headers on each. */
export function caller(url: string, always: Record<string, string> = {}) {
  return {
    call: async (path: string, init: Omit<RequestInit, 'headers'> & { headers?: Record<string, string> } = {}) => {
      const response = await fetch(url + path, { ...init, headers: { ...always, ...init.headers } });
      const raw = await response.text();
      const body = raw && response.headers.get('content-type')?.includes('json') ? JSON.parse(raw) : raw;
      return { status: response.status, headers: response.headers, body, raw };
    },
    stream: (path: string, headers: Record<string, string> = {}) => openStream(url + path, { ...always, ...headers }),
  };
}

/** Collects a stream's messages until the test ends. */
async function openStream(url: string, headers: Record<string, string>) {
  const connection = new AbortController();
  onTestFinished(() => connection.abort());
  const response = await fetch(url, { headers, signal: connection.signal });
  expect(response.headers.get('content-type'), url).toBe('text/event-stream');
  const messages: { name?: string; id?: string; data: any }[] = [];
  const parser = createParser({
    onEvent: ({ event, id, data }) => messages.push({ name: event, id, data: JSON.parse(data) }),
  });
  const ended = (async () => {
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) parser.feed(chunk);
  })().catch(() => {});
  const named = (name?: string) => messages.filter((message) => message.name === name).map(({ data }) => data);
  return {
    messages,
    ended,
    close: () => connection.abort(),
    heartbeats: () => named('heartbeat'),
    lastId: () => messages.findLast(({ id }) => id)!.id!,
    /** The events so far, once there are at least this many. */
    async events(count: number) {
      await expect.poll(() => named().length).toBeGreaterThanOrEqual(count);
      return named();
    },
  };
}

/** A request through Node's own client, which unlike `fetch` sends any Host and any path as given. */
export function rawRequest(url: string, options: RequestOptions & { ca?: string | Buffer } = {}) {
  return new Promise<{ status?: number; body: string }>((resolve, reject) => {
    const send = url.startsWith('https') ? secureRequest : request;
    send(url, { agent: false, ...options }, (response) =>
      resolve(text(response).then((body) => ({ status: response.statusCode, body }))),
    )
      .on('error', reject)
      .end();
  });
}

/** The value of one line of a gateway's metrics. */
export async function metric(url: string, name: string) {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`annals_gateway_${name} `))?.split(' ')[1]);
}

/** A running, ready pod. */
export function pod(name: string, labels: Record<string, string> = { app: 'web' }) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels },
    spec: { containers: [{ name: 'main', image: 'example.com/web:1' }] },
    status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
  };
}

/** The paths of some entries or events. */
export const keysOf = (items: readonly { key?: string }[]) => items.map(({ key }) => key);

/** A keyring for tests. */
export const keyring = generateKey();
