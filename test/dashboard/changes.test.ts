import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/async/index.ts';
import { datedAt } from '../store/journal/support.ts';
import { chromiumPath, go, names, textOf, usePages } from './browser.ts';
import { startCluster } from './support.ts';

const minutesAgo = (minutes: number) => Date.now() - minutes * 60_000;
const iso = (time: number) => new Date(time).toISOString();

const WIDGETS = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

describe.skipIf(!chromiumPath)('changes on the page', () => {
  const { servers, visit, setUp } = usePages();

  test('a search covers all the time of the chart, and says how far back that is', async () => {
    const { registry, url } = await setUp();
    await datedAt(registry, minutesAgo(20), () => registry.put('test/limits', { most: 1 }, { reason: 'first try' }));
    await datedAt(registry, minutesAgo(5), () => registry.put('test/limits', { most: 2 }));
    await Promise.all(Array.from({ length: 1300 }, (_, n) => registry.put(`test/noise-${n}`, n)));
    const page = await visit(`${url}/#kind=test&tab=changes&range=10m`);
    await page.getByRole('button', { name: 'Show older changes' }).waitFor();
    await page.getByLabel('Search').fill('most');
    await expect.poll(textOf(page, 'main')).toMatch(/limits\s+most: 1 → 2[^]*1 matching change since/);
    await page.getByLabel('Search').fill('first try');
    await expect.poll(textOf(page, 'main')).toMatch(/Nothing matches\s+All changes since [^]* choose a longer range/);
    await page.getByLabel('Time range').selectOption('30m');
    await expect.poll(textOf(page, '.change-line')).toMatch(/limits\s+Created/);
  });

  test('every release has a flag that can be read, and that shows its changes', async () => {
    const { registry, url } = await setUp();
    const release = (minutes: number, number: number, size: string, more = {}) =>
      datedAt(registry, minutesAgo(minutes), async () => {
        const origin = { cause: 'apply', release: `shop#${number}` } as const;
        await registry.put('manifest/set/shop', { release: number, ...more }, { origin });
        await registry.put('test/size', size, { origin });
      });
    await release(13, 1, 'small');
    await release(8, 2, 'medium');
    await release(7.9, 3, 'large');
    await release(5, 4, 'medium', { rollbackTo: 2 });
    await datedAt(registry, minutesAgo(2), () => registry.delete('manifest/set/shop'));
    await release(1, 1, 'tiny');

    const page = await visit(`${url}/#kind=test&range=10m`);
    const flags = page.locator('.flag');
    await expect.poll(() => flags.count()).toBe(3);
    await page.getByLabel('Time range').selectOption('15m');
    await expect.poll(textOf(page, 'button.flag')).toBe('shop#1\nshop#4 rollback to #2\nshop#1');
    expect(await page.locator('.bars').getAttribute('aria-label')).toBe('5 changes in the last 15m');
    const boxes = await Promise.all((await flags.all()).map((flag) => flag.boundingBox()));
    for (const [index, box] of boxes.slice(1).entries())
      expect(box!.x).toBeGreaterThan(boxes[index]!.x + boxes[index]!.width);

    await page.getByLabel('2 releases').selectOption({ index: 2 });
    await expect.poll(textOf(page, '.summary')).toBe('value: medium → large');
    await flags.first().click();
    await expect.poll(textOf(page, '.summary')).toBe('Created');
  });

  test('an outage is one notice, and no moment is shown under the name of another', async () => {
    const { registry, url } = await setUp();
    await datedAt(registry, minutesAgo(10), () => registry.put('test/a', { version: 1 }));
    await datedAt(registry, minutesAgo(5), () => registry.put('test/a', { version: 2 }));
    for (const [index, path] of ['pod', 'config', 'service', 'secret'].entries()) {
      const [from, to] = [minutesAgo(3) + index * 1000, minutesAgo(2) + index * 2000].map(iso);
      await registry.transaction(async (tx) => tx.gap({ paths: [path], from, to, reason: 'the mirror was away' }));
    }
    const page = await visit(`${url}/#tab=changes`);
    await expect.poll(textOf(page, 'main .banner')).toMatch(/^Changes from [^\n]* the mirror was away\.$/);

    await go(page, `tab=changes&from=${iso(minutesAgo(4))}&at=${iso(minutesAgo(7))}`);
    await expect.poll(textOf(page, 'main')).toMatch(/reverse order[^]*version: 1 → 2/);
    await go(page, `kind=test&record=test/a&at=${iso(minutesAgo(-60))}`);
    await expect.poll(textOf(page, '[role=alert]')).toContain('has not come yet');
    await expect.poll(() => page.url()).not.toContain('at=');
    await expect.poll(textOf(page, '.columns')).toMatch(/"version":2[^]*version: 2/);

    const slow = deferred();
    await page.route(/\/v1\/(kv|list)\/test.*at=/, (route) => slow.promise.then(() => route.continue()));
    await go(page, `kind=test&record=test/a&at=${iso(minutesAgo(7))}`);
    await page.getByRole('button', { name: 'Back to now' }).waitFor();
    expect(await textOf(page, '.columns')()).not.toContain('version');
    slow.resolve();
    await expect.poll(textOf(page, '.columns')).toMatch(/"version":1[^]*version: 1/);
  });

  test('a record says when it expires, and a diff shows the part that differs', async () => {
    const { registry, url } = await setUp();
    await registry.put('test/session', 1, { ttl: 7500 });
    const page = await visit(`${url}/#record=test/session`);
    await expect.poll(textOf(page, '.facts')).toMatch(/TTL 2h5m: .* expires by about .*, in 2h[45]m/);

    const settings = (tag: string, size: number, env: string[]) => ({
      env: env.map((name) => ({ name, value: name.toLowerCase() })),
      file: `${'# A comment.\r\n'.repeat(30)}pool = ${size}\r\n`,
      image: `registry.example.com:5000/${'payments/'.repeat(10)}api:${tag}`,
    });
    await registry.put('test/app', settings('1.4', 50, ['A', 'B', 'C']));
    await registry.put('test/app', settings('1.5', 5, ['B', 'C']));
    await go(page, 'record=test/app&panel=history');
    await expect
      .poll(textOf(page, '.summary'))
      .toMatch(/^(env\[name=A]\S* removed, )+file: pool = 50 → pool = 5, image: .*1\.4 → .*1\.5\n/);
    expect(await page.locator('mark').allTextContents()).toEqual(['50', '5', '4', '5']);
  });

  test('one line says when changes have no user names, and a name that arrives late is shown', async () => {
    const { registry, url } = await setUp();
    const change = (to: string) =>
      registry.put(
        'config/shop/a',
        { metadata: { name: 'a' }, data: { to } },
        { origin: { cause: 'mirror', evidence: { verb: 'update', uid: 'a', to } } },
      );
    await datedAt(registry, minutesAgo(9), () => change('1'));
    await datedAt(registry, minutesAgo(8), () => change('2'));
    const { requests } = registry.internals;
    await requests.markHeard({ from: minutesAgo(5), to: minutesAgo(-5) }, {});
    const began = Date.now();
    await change('3');
    const request = {
      subject: 'config/shop/a',
      began,
      ended: Date.now(),
      source: 'audit',
      verb: 'update',
      uid: 'a',
      to: '3',
    } as const;

    const page = await visit(`${url}/#tab=changes`);
    const lines = () => page.locator('.changes > li').allInnerTexts();
    await expect
      .poll(lines)
      .toEqual(
        [/2 → 3\s+unknown/, /^Changes from .* have no user names/, /1 → 2/, /Created/].map((line) =>
          expect.stringMatching(line),
        ),
      );
    await requests.add([{ ...request, user: { name: 'dev-1' } }]);
    await expect.poll(async () => (await lines())[0]).toMatch(/2 → 3\s+dev-1/);
    expect(await lines()).toHaveLength(4);
  });

  test('a node has one history, in which a change of health is never hidden', async () => {
    const { registry, url } = await setUp();
    const status = (ready: string, reason: string) => ({ conditions: [{ type: 'Ready', status: ready, reason }] });
    await registry.put('node/info/a', { metadata: { name: 'a' } });
    await registry.put('node/status/a', status('True', 'KubeletReady'));
    await registry.put('node/status/a', status('Unknown', 'NodeStatusUnknown'));
    const page = await visit(`${url}/#record=node/info/a&panel=history`);
    await expect.poll(textOf(page, '.panel .summary')).toContain('Ready → NotReady (NodeStatusUnknown)');
  });

  test('on a real cluster, a move and a rollout are one change each, and custom resources count', async () => {
    const { registry, prefix, url } = await setUp({ anonymous: { secrets: true } });
    const { kubectl } = await startCluster(servers.etcd.endpoints, prefix);
    const shop = (command: string) => kubectl(['-n', 'shop', ...command.split(' ')]);
    await kubectl(['apply', '-f', '-'], JSON.stringify(WIDGETS));
    await shop('create secret generic db --from-literal password=first');
    await shop('create deployment mailer --image example.com/mailer:1');
    const page = await visit(`${url}/#scope=shop/-/mailer`);
    await expect.poll(textOf(page, '[role=row]')).toContain('Running');
    await page.getByRole('gridcell').first().click();
    await expect.poll(textOf(page, '.panel .path')).toMatch(/^pod\/shop\/-\/mailer/);
    const [[podName], oldAddress, before] = [await names(page)(), page.url(), iso(Date.now())];

    await shop('expose deployment mailer --port 80');
    for (const each of [page, await visit(oldAddress)]) {
      await expect.poll(textOf(each, '.panel')).toMatch(/pod\/shop\/mailer\/mailer[^]*Revision/);
      expect(await names(each)()).toEqual([podName]);
    }
    await go(page, 'record=deployment/shop/mailer/mailer&panel=history');
    await page.getByRole('button', { name: 'Moved under the Service mailer' }).click();
    await page.getByRole('button', { name: 'Show just before' }).click();
    await page.getByRole('tab', { name: 'YAML' }).click();
    await expect.poll(textOf(page, '.panel')).toMatch(/deployment\/shop\/-\/mailer[^]*image: example.com\/mailer:1/);

    await shop('set image deployment/mailer mailer=example.com/mailer:2');
    await go(page, 'scope=shop/mailer/mailer&tab=changes');
    const newest = page.locator('.change').first();
    await expect
      .poll(() => newest.innerText())
      .toMatch(/image of mailer: 1 → 2\s+Rollout complete.*1 pod created, 1 deleted/);
    await newest.getByRole('button').click();
    await newest.getByRole('button', { name: 'that followed' }).click();
    await expect.poll(textOf(page, '.folded')).toMatch(/pod\s+mailer[^]*Created[^]*Deleted/);
    await go(page, `scope=shop&tab=changes&from=${before}&q=deployment/`);
    await expect
      .poll(textOf(page, '.change-line'))
      .toMatch(/^~\s+deployment mailer\s+image of mailer: 1 → 2 · Moved[^\n]*$/);

    await shop('patch secret db -p {"stringData":{"password":"second"}}');
    await go(page, 'scope=shop&tab=changes');
    await expect.poll(textOf(page, '.change-line')).toMatch(/secret db\s+Changed; the values are withheld/);
    await page.getByRole('button', { name: 'Show secrets' }).click();
    await expect.poll(textOf(page, '.change-line')).toMatch(/secret db\s+data.password changed/);

    const status = { conditions: [{ type: 'Ready', status: 'False', reason: 'NoGears' }] };
    const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w', namespace: 'shop' }, status };
    await kubectl(['apply', '-f', '-'], JSON.stringify(widget));
    await expect.poll(() => registry.get('resource/Widget.example.com/shop/w').catch(() => undefined)).toBeDefined();
    await page.reload();
    await page.getByRole('treeitem', { name: /^failing shop/ }).waitFor();
    await page.getByRole('treeitem', { name: /^failing Widget 0\/1/ }).click();
    await expect.poll(textOf(page, '[role=row]')).toMatch(/w\s+NotReady: NoGears/);
    await page.getByRole('grid').getByRole('button', { name: 'Why' }).click();
    await expect.poll(textOf(page, '.answer')).toMatch(/widget\/w in shop has been unwell[^]*NoGears/);
  });
});
