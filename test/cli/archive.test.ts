import { cp, rename } from 'node:fs/promises';
import { startEtcd, startS3 } from 'annals/testing';
import { describe, expect } from 'vitest';
import { compact } from '../support/registry.ts';
import { cellsOf, jsonLines, openPlace, test } from './support.ts';

type Place = Awaited<ReturnType<typeof openPlace>>;

/** Writes two changes that only the archive holds, and then one that only etcd holds. Gives the first revision. */
async function archived({ registry, file }: Place) {
  const { rev } = await registry.put('test/a', 1);
  await registry.put('test/a', 2);
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.journal.setArchive(file('archive'));
  await registry.journal.setRetention({ maxBytes: 2 ** 20 });
  await registry.put('test/a', 3);
  return rev;
}

const valuesOf = ({ stdout }: { stdout: string }) => jsonLines(stdout).map(({ value }) => value);

describe.concurrent('archive', () => {
  test('set ships the history, warns only the first time, and follows a copy', async ({ place }) => {
    const { annals, registry, file } = place;
    await registry.put('test/a', 1);
    const first = await annals(['archive', 'set', file('archive')]);
    expect(first.stderr).toMatch(/release 0\.1\.0 can no longer[^]*on every machine/);
    expect(first.stdout).toContain(`The archive at ${file('archive')} holds 1 change in 1 file`);
    expect(first.stdout).toContain('400d or 20 GiB in the archive');
    const again = await annals(['archive', 'set', file('archive'), '-o', 'json']);
    expect(again.stderr).not.toMatch(/0\.1\.0|machine/);
    expect(JSON.parse(again.stdout)).toMatchObject({ location: file('archive'), changes: 1 });

    expect((await annals(['archive', 'set', file('copy')])).code).toBe(4);
    await cp(file('archive'), file('copy'), { recursive: true });
    expect((await annals(['archive', 'set', file('copy')])).stdout).toContain(`${file('archive')} are no longer used`);
  });

  test('what needs an archive is refused without one, and changes nothing', async ({ place: { annals } }) => {
    for (const args of ['archive flush', 'archive abandon', 'retention --max-age 1d --archive-max-bytes 1GiB']) {
      expect(await annals(args)).toMatchObject({ code: 4, stderr: expect.stringContaining('has no archive') });
    }
    expect((await annals(['archive', 'set', ''])).code).toBe(2);
    expect(cellsOf((await annals('retention')).stdout)[1]).toEqual(['7d', '256 MiB']);
    expect((await annals('__complete -- archive re')).stdout).toBe('recover\n');
  });

  test('status, retention, verify and export tell of it', async ({ place }) => {
    const { annals, registry, file } = place;
    await archived(place);
    await registry.journal.flush();
    const status = Object.fromEntries(cellsOf((await annals('status')).stdout));
    expect(status).toMatchObject({
      History: expect.stringMatching(/^from the start/),
      Retention: '400d or 20 GiB in the archive, whichever is passed first; etcd holds the newest 1 MiB',
      Archive: file('archive'),
      Archived: expect.stringMatching(/^2 changes in 1 file, .*B, from the start .* to revision/),
      Backlog: expect.stringMatching(/^1 sealed change waiting/),
      Shipper: 'none',
    });
    expect(cellsOf((await annals('retention --archive-max-bytes 1GiB')).stdout)).toEqual([
      ['MAX-AGE', 'MAX-BYTES', 'ARCHIVE-MAX-BYTES'],
      ['400d', '1 MiB', '1 GiB'],
    ]);
    expect((await annals('verify')).stdout).toMatch(/\d archive files? at revision \d+: no problems/);
    expect((await annals('export -')).stderr).toContain('1 record and 3 changes');
  });

  test('while it is away, only what needs it exits 5, and abandon says what is lost', async () => {
    await using etcd = await startEtcd();
    await using place = await openPlace(etcd.endpoints);
    const { annals, file } = place;
    const rev = await archived(place);
    await place.registry.journal.flush();
    await compact(etcd);
    await rename(file('archive'), file('away'));
    const unavailable = { code: 5, stderr: expect.stringContaining(file('archive')) };
    for (const args of [`get test/a --rev ${rev}`, `restore test --to ${rev}`, 'archive flush']) {
      expect(await annals(args), args).toMatchObject(unavailable);
    }
    expect(await annals('history')).toMatchObject({ code: 5, stderr: expect.stringContaining('add --since') });
    expect(await annals('history --reverse --limit 1')).toMatchObject({ code: 0 });
    expect(await annals('status')).toMatchObject({ ...unavailable, code: 0 });

    expect((await annals('archive abandon --dry-run')).stdout).toMatch(/The oldest 2 changes, .* could no longer/);
    expect((await annals('history')).code).toBe(5);
    expect((await annals('archive abandon')).stdout).toMatch(/oldest 2 changes[^]*History now begins at revision/);
    expect((await annals(`get test/a --rev ${rev}`)).code).toBe(6);
    expect((await annals('status')).stdout).toMatch(/^Archive +none/m);
  });

  test('recover rebuilds a registry from a bucket, and says up to when', async ({ place }) => {
    const { registry, prefix } = place;
    await using s3 = await startS3();
    const annals = (args: string) => place.annals(args, { env: s3.env });
    const location = `${s3.location}/shop`;
    await registry.put('test/a', 1);
    const set = await annals(`archive set ${location}`);
    expect(set).toMatchObject({ code: 0, stdout: expect.stringContaining('400d, at any size') });
    expect(set.stderr).not.toContain('directory');
    await registry.put('test/a', 2);
    const { newest } = JSON.parse((await annals('archive flush -o json')).stdout);
    await registry.put('test/a', 3);

    const elsewhere = `--prefix ${prefix}-again`;
    expect((await annals(`archive recover ${location}`)).code).toBe(4);
    expect((await annals(`archive recover ${location} --timeline other ${elsewhere}`)).code).toBe(3);
    expect((await annals(`archive recover ${location} ${elsewhere}`)).stdout).toMatch(
      new RegExp(`^Recovered 1 record and 2 changes, up to revision ${newest.rev} \\(\\d{4}-.* UTC\\)`),
    );
    expect(valuesOf(await annals(`history -o jsonl ${elsewhere}`))).toEqual([1, 2]);
  });
});
