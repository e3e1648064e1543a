import { setTimeout as sleep } from 'node:timers/promises';

// Makes one put, is keeper until it has done a round of chores, and exits. Its argument is the library to load.
const { connect } = await import(process.argv[2]);
const registry = await connect({ keeper: true, connectTimeout: 20_000 });
await registry.put('test/a', 'skewed');
while ((await registry.journal.status()).keeper === undefined) await sleep(50);
await registry.journal.flush();
await registry.close();
