import { randomBytes } from 'node:crypto';
import { mkdtemp, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { estimateSpan, type JournalSample } from '../../../src/sync/mirror/history-notice.ts';
import { startEtcd } from '../../../src/testing.ts';
import { configMap, object, only, test, useServers } from './support.ts';

useServers({ controllerManager: false, kubeletStandIn: false });

const MIB = 2 ** 20;
/** Text that hardly compresses, and that nothing takes for a credential. */
const noise = (bytes: number) => randomBytes(bytes).toString('base64').replaceAll(/.{12}/g, '$& ');

function recorder() {
  const said: string[] = [];
  const as = (level: string) => (_: object, message: string) => void said.push(`${level}: ${message}`);
  return { said, logger: { debug: () => {}, info: as('info'), warn: as('warn'), error: as('error') } };
}

test(
  'pauses before an absent archive lets etcd fill, and resumes by itself',
  { timeout: 600_000 },
  async ({ place }) => {
    const etcd = await startEtcd({ quotaBytes: 16 * MIB });
    const folder = await mkdtemp(join(tmpdir(), 'annals-archive-'));
    place.defer(() => Promise.all([etcd.stop(), rm(folder, { recursive: true })]));
    const [location, away] = [join(folder, 'archive'), join(folder, 'away')];
    const registry = (place.registry = await place.connect({ endpoints: etcd.endpoints, keeper: true }));
    await registry.journal.setArchive(location);
    // The mirror then looks at etcd after every second change, and cannot pass both of its limits between two looks.
    await registry.journal.setRetention({ maxBytes: MIB / 2 });
    await place.create(configMap('busy'));
    const { said, logger } = recorder();
    const scope = only('configmaps', 'events');
    const mirror = await place.mirror({ ...scope, logger });
    await rename(location, away);

    let round = 0;
    const change = () => place.of('cm').patch('busy', { data: { round: `${++round}`, text: noise(40_000) } });
    const isTakenOrPaused = async () =>
      (await place.value(`config/${place.ns}/busy`)).data?.round === `${round}` ||
      (await place.stale()).includes('config');
    const staleSets = new Set<string>();
    const isPaused = async () => (await registry.list('config')).stale[0]?.reason.includes('that the archive lacks');
    while (!(await isPaused())) {
      expect(round).toBeLessThan(2000);
      await change();
      await expect.poll(isTakenOrPaused).toBe(true);
      staleSets.add((await place.stale()).join());
    }
    expect([...staleSets].filter(Boolean)[0]).toBe('resource/Event');

    // This is more than the room that is left.
    for (let more = 0; more < 100; more++) await change();
    await place.create(object('v1', 'Event', 'late', { involvedObject: { namespace: place.ns } }));
    await registry.put('test/service', 'still writes');
    expect((await registry.status()).etcd.alarms).toEqual([]);
    const before = await place.now();

    // A mirror that starts meanwhile does not wait, and one that runs once does not claim success.
    await mirror.stop();
    await expect(place.once(scope)).rejects.toMatchObject({ code: 'NO_SPACE' });
    const { stale } = await place.start({ ...scope, logger }).synced;
    expect(stale).toContainEqual(
      expect.objectContaining({ reason: expect.stringContaining('that the archive lacks') }),
    );

    await rename(away, location);
    await expect.poll(() => place.stale(), { timeout: 120_000 }).toEqual([]);
    expect((await place.value(`config/${place.ns}/busy`)).data.round).toBe(`${round}`);
    expect(await place.history('resource', before)).toContainEqual(expect.objectContaining({ name: 'late' }));
    expect(await place.history('config', before)).toContainEqual(expect.objectContaining({ type: 'gap' }));
    expect(said.filter((line) => /afresh|no archive/.test(line))).toEqual([]);
  },
);

test('with no archive, it gives the limits, and then says once how long history lasts', async ({ place }) => {
  await place.registry.journal.setRetention({ maxBytes: 100_000 });
  await place.create(configMap('busy'));
  const { said, logger } = recorder();
  await place.mirror({ ...only('configmaps'), logger });
  await expect.poll(() => said).toEqual([expect.stringMatching(/^info: .*no archive.* 7d or 97.7 KiB.*archive set/)]);
  const churn = async () => {
    await place.of('cm').patch('busy', { data: { text: noise(30_000) } });
    await place.registry.journal.maintain();
    return said.slice(1);
  };
  await expect.poll(churn).toEqual([expect.stringMatching(/^warn: At this rate history lasts about \d+s, not 7d/)]);
});

describe('the estimate of how long history lasts', () => {
  const sample = (seconds: number, bytes: number, rev = 0, span = seconds): JournalSample => ({
    seconds,
    bytes,
    span,
    oldest: { rev, time: undefined },
    retention: { maxAge: 604_800, maxBytes: 100 * MIB },
  });

  test('leaves out the first sync, and waits for enough evidence', () => {
    expect(estimateSpan(sample(0, 90 * MIB), sample(60, 91 * MIB), 50)).toBeUndefined();
    expect(estimateSpan(sample(0, 90 * MIB), sample(600, 91 * MIB), 50)).toBe(60_000);
    expect(estimateSpan(sample(0, 90 * MIB), sample(600, 90 * MIB), 50)).toBeUndefined();
  });

  test('is the span itself once retention drops more than the first sync', () => {
    expect(estimateSpan(sample(0, 90 * MIB), sample(30, 90 * MIB, 40), 50)).toBeUndefined();
    expect(estimateSpan(sample(0, 90 * MIB), sample(30, 90 * MIB, 60), 50)).toBe(30);
    const full = sample(0, 95 * MIB, 10, 7200);
    expect(estimateSpan(full, full, 50)).toBe(7200);
  });
});
