// What must level off, and the verdict on each. It reads Linux's /proc.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Registry } from 'annals';
import type { Etcd3 } from 'etcd3';
import { fileOf } from '../commands.ts';
import { figure, verdict } from '../harness.ts';
import { SECONDS } from './scale.ts';
import type { Service } from './service.ts';

/** Figures by subject, and then by name. */
export type Levels = Record<string, Record<string, number>>;

const TICKS_A_SECOND = 100;

/** Memory is what is resident, without mapped files, which the system may drop at any time. */
export function processLevels(pid: number): Record<string, number> {
  const status = fileOf(pid, 'status');
  const field = (name: string): number => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(status)?.[1]);
  const open = status ? readdirSync(`/proc/${pid}/fd`).length : NaN;
  return { MB: (field('RssAnon') * 1024) / 1e6, 'open files': open };
}

export function serviceLevels({ pid, liveHeap }: Service): Record<string, number> {
  return { ...processLevels(pid), 'heap MB': liveHeap / 1e6 };
}

/** The processor time of a process and of all that it has started. */
export function cpuSecondsOf(pid: number): number {
  const ticks = fileOf(pid, 'stat').split(') ').at(-1)!.split(' ').slice(11, 15).map(Number);
  const children = fileOf(pid, `task/${pid}/children`).split(' ').filter(Boolean).map(Number);
  return sumOf(ticks) / TICKS_A_SECOND + sumOf(children.map(cpuSecondsOf));
}

/** A query deletes its files as it goes, so a file or a folder may be gone before it is looked at. */
function sizesIn(path: string): number[] {
  try {
    const facts = statSync(path);
    return facts.isFile() ? [facts.size] : readdirSync(path).flatMap((name) => sizesIn(join(path, name)));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
    throw error;
  }
}

export function folderLevels(...paths: string[]): Record<string, number> {
  const sizes = paths.flatMap(sizesIn);
  return { files: sizes.length, MB: sumOf(sizes) / 1e6 };
}

export async function storeLevels(registry: Registry, plain: Etcd3): Promise<Levels> {
  const { changes, bytes, baseBytes, archive } = await registry.journal.status();
  return {
    database: {
      MB: Number((await plain.maintenance.status()).dbSize) / 1e6,
      keys: await plain.getAll().count(),
      leases: (await plain.leaseClient.leaseLeases()).leases.length,
    },
    journal: { changes, MB: (bytes + baseBytes) / 1e6 },
    'archive in use': { 'change files': archive!.files, MB: archive!.bytes / 1e6 },
  };
}

function sumOf(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0);
}

export function describeLevels(levels: Levels): string {
  const describe = (figures: Record<string, number>): string =>
    Object.entries(figures)
      .map(([name, value]) => `${figure(value)} ${name}`)
      .join(', ');
  return Object.entries(levels)
    .map(([subject, figures]) => `${subject} ${describe(figures)}`)
    .join('; ');
}

/**
 * Compares each level's mean in the last third of the run with that in the middle third. Most levels rise and fall in
 * cycles, so one peak says little. A level that grew steadily from nothing would give a ratio of 1.67.
 */
export function judgeLevels(samples: readonly { second: number; levels: Levels }[]): void {
  for (const [subject, figures] of Object.entries(samples[0]!.levels)) {
    for (const name of Object.keys(figures)) {
      const [middle, last] = [1, 2].map((third) => {
        const values = samples
          .filter(({ second }) => Math.floor((3 * second) / SECONDS) === third)
          .map(({ levels }) => levels[subject]![name]!);
        const mean = sumOf(values) / values.length;
        return { mean, text: `${figure(mean)} (peak ${figure(Math.max(...values))})` };
      });
      const ratio = last!.mean === middle!.mean ? 1 : last!.mean / middle!.mean;
      const judged = `ratio ${figure(ratio)}, ${verdict(ratio, { atMost: 1.1 })}`;
      console.log(`  ${subject}, ${name}: ${last!.text} against ${middle!.text}; ${judged}`);
    }
  }
}
