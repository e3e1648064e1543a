// Service discovery. Start `service-discovery.ts serve NAME` a few times, then `service-discovery.ts call`.
// Stop or kill a server, and the calls go to the others. Set ANNALS_ENDPOINTS first.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { collection, connect } from 'annals';

const instances = collection.discovery.instances('greeter');

const stop = new AbortController();
process.once('SIGINT', () => stop.abort()).once('SIGTERM', () => stop.abort());
await using registry = await connect();

async function serve(name: string): Promise<void> {
  const server = createServer((_, response) => response.end(`Hello from ${name}`));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { address, port } = server.address() as AddressInfo;

  // The record stays while this process lives, and expires 5 s after it dies.
  const registration = await registry.register(instances.key(name), { address, port }, { ttl: 5 });
  registration.state$.subscribe((state) => console.log(`${name} is ${state}`));
  if (!stop.signal.aborted) await once(stop.signal, 'abort');

  // Leave the registry first, so that no caller is sent to a closed port.
  await registration.close();
  server.close();
}

async function call(): Promise<void> {
  using view = await registry.view(instances);
  view.changes$.subscribe(({ type, key }) => console.log(`${type} ${key}`));
  for (let turn = 0; !stop.signal.aborted; turn++) {
    // Choosing an instance reads memory alone, and works while etcd is down.
    const instance = view.list()[turn % view.size]?.value;
    if (instance) {
      const answer = fetch(`http://${instance.address}:${instance.port}/`, { signal: AbortSignal.timeout(2000) });
      console.log(await answer.then((response) => response.text()).catch(() => 'No answer'));
    } else console.log('No instances');
    await sleep(250);
  }
}

const [role, name] = process.argv.slice(2);
if (role === 'serve' && name) await serve(name);
else if (role === 'call') await call();
else {
  console.error('Usage: service-discovery.ts serve NAME | call');
  process.exitCode = 2;
}
