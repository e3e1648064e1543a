import { expect } from 'vitest';
import { jsonLines, mirrored, object, test } from './support.ts';

test.concurrent.for([
  ['history --actor admin', 'use history --by'],
  ['watch --by admin', 'history --by with --cursor-file'],
  ['list --context nowhere', '--endpoints and --prefix'],
  ['get test/a --kubeconfig none', '--endpoints and --prefix'],
  ['wait deploy/web --for ready --prefix /other', '--kubeconfig and --context'],
  ['delete test/a --require-fresh', 'status --require-fresh'],
  ['serve -o json', 'has no -o'],
])('%s is refused, with what was meant', async ([args, meant], { place }) => {
  expect(await place.annals(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(meant) });
});

test.concurrent('history --by picks an actor or a field manager', async ({ place: { annals, registry } }) => {
  await registry.put('test/a', 1);
  await annals('put test/b 1 --actor deployer');
  await registry.put('config/shop/web', object('ConfigMap', 'web'), mirrored('deployer'));
  const { stdout } = await annals('history --by deployer -o jsonl');
  expect(jsonLines(stdout).map(({ key }) => key)).toEqual(['test/b', 'config/shop/web']);
});
