import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { archiveReads } from './archive-reads.ts';
import { shipping, writesBesideShipper } from './archive-writes.ts';
import { controller } from './controller.ts';
import { rig, ROUNDS } from './harness.ts';
import { compression, journal } from './journal.ts';
import { names } from './names.ts';
import { nats } from './nats.ts';
import { command, gets, scans, subscribers } from './reads.ts';
import { sqlOverFleet, sqlOverHistory, sqlOverPods } from './sql.ts';
import { text } from './text.ts';
import { whyAndTimeline } from './why.ts';
import { cluster, conflicts, latency, overwrites, podWrites, writes } from './writes.ts';

function program(name: string): () => Promise<void> {
  return async () => {
    const { status } = spawnSync(process.execPath, [fileURLToPath(new URL(`${name}.js`, import.meta.url))], {
      stdio: 'inherit',
    });
    if (status !== 0) throw new Error(`The ${name} benchmark failed.`);
  };
}

const sections: Record<string, () => Promise<void>> = {
  overwrites,
  writes,
  pods: podWrites,
  conflicts,
  latency,
  gets,
  nats,
  scans,
  subscribers,
  controller,
  command,
  text,
  cluster,
  journal,
  compression,
  shipping,
  'beside-shipper': writesBesideShipper,
  archive: archiveReads,
  why: whyAndTimeline,
  'sql-history': sqlOverHistory,
  'sql-pods': sqlOverPods,
  'sql-fleet': sqlOverFleet,
  mirror: program('mirror'),
  'mirror-scale': program('mirror-scale'),
  'mirror-kinds': program('mirror-kinds'),
  audit: program('audit'),
  names,
  gateway: program('gateway'),
  crowd: program('crowd'),
  soak: program('soak'),
  day: program('day'),
};

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections);
const unknown = wanted.find((name) => !Object.hasOwn(sections, name));
if (unknown) {
  console.error(`There is no benchmark named ${unknown}. Choose from: ${Object.keys(sections).join(', ')}.`);
  process.exit(2);
}

{
  await using servers = await rig();
  const { version } = await servers.plain.maintenance.status();
  const machine = `${availableParallelism()} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`Node ${process.version}, etcd ${version}, ${machine}. Medians of ${ROUNDS} rounds (lowest to highest).`);
}
for (const name of wanted) {
  console.log(`\n# ${name}`);
  await sections[name]!();
}
