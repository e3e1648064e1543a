// Writes test/fixtures/format-1: npx tsx --tsconfig test/tsconfig.json test/store/write-fixtures.ts
// They stand for data that users already have. Once format 1 is released, they must never be written again.
import { writeFile } from 'node:fs/promises';
import { connect } from 'annals';
import { startEtcd } from 'annals/testing';
import { keyring, observe, populate, rawOf } from './care.ts';

const fixture = (name: string) => new URL(`../fixtures/format-1/${name}`, import.meta.url);

await using etcd = await startEtcd();
await using registry = await connect({ endpoints: etcd.endpoints, actor: 'fixture', keeper: false, keyring });
await populate(registry);

const dump = (await rawOf(registry).list()).map(({ key, rev, createRev, lease, value }) => {
  return `${JSON.stringify({ key, rev, createRev, leased: lease !== '', base64: value.toString('base64') })}\n`;
});
await writeFile(fixture('dump.jsonl'), dump);
await writeFile(fixture('export.jsonl'), registry.export());
await writeFile(fixture('expected.json'), `${JSON.stringify(await observe(registry))}\n`);
