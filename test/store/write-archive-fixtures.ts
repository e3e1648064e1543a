// Writes test/fixtures/format-2, after `npm run build`:
// npx tsx --tsconfig test/tsconfig.json test/store/write-archive-fixtures.ts
// They stand for data that users already have. Once format 2 is released, they must never be written again.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { connect } from 'annals';
import { startEtcd } from 'annals/testing';
import { keyring, observe, populate, rawOf } from './care.ts';

const fixture = (name: string) => fileURLToPath(new URL(`../fixtures/format-2/${name}`, import.meta.url));

await rm(fixture(''), { recursive: true, force: true });
await mkdir(fixture(''));
await using etcd = await startEtcd();
await using registry = await connect({ endpoints: etcd.endpoints, actor: 'fixture', keeper: false, keyring });
await populate(registry);

// All that history leaves etcd, and one later change is in both places.
await registry.journal.setRetention({ maxAge: 1e10, maxBytes: 1 });
await registry.journal.setArchive(fixture('archive'));
await registry.journal.setRetention({ maxBytes: 2 ** 20 });
await registry.put('test/recent', 1);
await registry.journal.archive();

const dump = (await rawOf(registry).list()).map(({ key, name, rev, createRev, lease, value }) => {
  // A test puts the location of its own copy here.
  const link = name === '~/archive' && JSON.stringify({ ...JSON.parse(String(value)), location: '/archive' });
  const base64 = (link ? Buffer.from(link) : value).toString('base64');
  return `${JSON.stringify({ key, rev, createRev, leased: lease !== '', base64 })}\n`;
});
await writeFile(fixture('dump.jsonl'), dump);
await writeFile(fixture('expected.json'), `${JSON.stringify(await observe(registry))}\n`);
