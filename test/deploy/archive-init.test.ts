import { existsSync } from 'node:fs';
import { expect } from 'vitest';
import { openPlace, test } from '../cli/support.ts';

test('`archive init` starts a new registry, and will not start one over the archive of a lost one', async ({
  place,
  etcd,
}) => {
  const location = place.file('archive');
  await using waiting = await place.start('archive wait');
  await waiting.waitForLine('`annals archive init` has yet to run');
  expect((await place.annals(['archive', 'init', location])).stdout).toContain('Started a new registry');
  expect(await waiting.exited).toMatchObject({ code: 0, stdout: 'The registry is ready.\n' });
  await place.registry.put('test/a', 'kept');
  await place.registry.journal.archive();

  await using empty = await openPlace(etcd.endpoints);
  await using init = await empty.start(['archive', 'init', location, '-o', 'json']);
  await init.waitForLine('run `annals archive recover`');
  expect(await empty.annals(['archive', 'recover', location])).toMatchObject({ code: 0 });
  expect(JSON.parse((await init.exited).stdout)).toEqual({ archive: location, isNew: false });
  expect((await empty.registry.get('test/a'))?.value).toBe('kept');
});

test('`archive init` leaves a registry that has history as it is, even with no record left', async ({ place }) => {
  await place.registry.put('test/a', 1);
  await place.registry.journal.trim((await place.registry.delete('test/a'))!.rev);
  const location = place.file('archive');
  expect((await place.annals(['archive', 'init', location])).stdout).toContain(`archive set ${location}`);
  expect([(await place.registry.journal.status()).archive, existsSync(location)]).toEqual([undefined, false]);
});
