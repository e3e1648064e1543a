import { mkdtemp, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generateKey } from 'annals';
import type { Page } from 'playwright-core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freePorts } from '../../src/local/system/ports.ts';
import { parseDocuments, printYaml } from '../../src/text/yaml/index.ts';
import { installed, pod, serve } from '../gateway/support.ts';
import { moveToArchive } from '../store/archive/support.ts';
import { addPod, chromiumPath, go, indicator, names, textOf, usePages } from './browser.ts';
import { startCluster, startNginx } from './support.ts';

describe.skipIf(!chromiumPath)('the page', () => {
  const { servers, visit, setUp, built } = usePages();
  /** Waits until the slider has a position between what was written before and what is written next. */
  const pause = async () => {
    const until = Date.now() + 3000;
    await expect.poll(() => Date.now()).toBeGreaterThan(until);
    return until - 1500;
  };

  /** Drags a slider of the two-minute chart from its thumb to a moment. */
  async function drag(page: Page, name: string, time: number) {
    const slider = page.getByRole('slider', { name });
    const box = (await slider.boundingBox())!;
    const [value, max] = [Number(await slider.inputValue()), Number(await slider.getAttribute('max'))];
    const moveTo = (share: number) => page.mouse.move(box.x + 8 + (box.width - 16) * share, box.y + 30, { steps: 3 });
    const chosen = async () =>
      Date.parse(`${new Date().toDateString()} ${await slider.getAttribute('aria-valuetext')}`);
    await moveTo(value / max);
    await page.mouse.down();
    // The chart moves on with the clock, so the pointer is corrected until the page shows the wanted second.
    await expect
      .poll(async () => {
        await moveTo(1 - (Date.now() - time + Math.random() * 2500 - 2500) / 120_000);
        return Math.abs((await chosen()) + 500 - time) < 1000;
      })
      .toBe(true);
    await page.mouse.up();
  }

  test('opens without its archive, says what is missing, and shows it when the archive is back', async () => {
    const { registry, prefix } = await servers.open({ keeper: false });
    const folder = await mkdtemp(join(tmpdir(), 'annals-archive-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    await addPod(registry, 'old');
    await registry.journal.setArchive(join(folder, 'archive'));
    await moveToArchive(registry, servers.etcd);
    await addPod(registry, 'new');
    await rename(join(folder, 'archive'), join(folder, 'away'));
    const { url } = await serve({
      registry: (await servers.open({ prefix, readOnly: true })).registry,
      dashboard: built(),
    });

    const page = await visit(url);
    await expect.poll(names(page)).toEqual(['new', 'old']);
    await page.getByRole('tab', { name: 'Changes' }).click();
    await expect.poll(textOf(page, 'main')).toMatch(/The archive cannot be reached[^]*1 of the last 1 change/);
    await rename(join(folder, 'away'), join(folder, 'archive'));
    await expect.poll(textOf(page, 'main')).toContain('2 of the last 2 changes');
    expect(await textOf(page, 'main')()).not.toContain('archive');
  });

  test('shows a scale-up of a real cluster live, and then that its mirror has stopped', async () => {
    const { prefix, url } = await setUp();
    const cluster = await startCluster(servers.etcd.endpoints, prefix);
    const page = await visit(`${url}/#scope=shop`);
    await expect.poll(textOf(page, '[role=treeitem]')).toMatch(/web\s+svc\s+1\/1/);
    await expect.poll(indicator(page)).toBe('Live');

    await cluster.kubectl(['-n', 'shop', 'scale', 'deployment', 'web', '--replicas', '3']);
    await expect.poll(() => page.getByRole('gridcell', { name: 'Running' }).count()).toBe(3);
    await expect.poll(textOf(page, '[role=treeitem]')).toMatch(/web\s+svc\s+3\/3/);
    await page.getByRole('tab', { name: 'Changes' }).click();
    await expect.poll(textOf(page, '.change-line')).toMatch(/deployment web\s+replicas: 1 → 3/);

    expect(await (await fetch(`${cluster.probes}/readyz`)).text()).toBe('ok\n');
    expect(await (await fetch(`${cluster.probes}/metrics`)).text()).toMatch(/^annals_writes_total\{.*} [1-9]/m);
    await cluster.mirror.stop();
    await expect.poll(indicator(page)).toMatch(/^Stale since/);
    await expect.poll(() => page.locator('.bars .gap').count()).toBeGreaterThan(0);
  });

  test('lists every kind, shows the Events of an object, and never calls the unknown empty', async () => {
    const { registry, prefix, url } = await setUp();
    await registry.put('test/first', 1);
    const before = new Date().toISOString();
    const { kubectl, mirror, start } = await startCluster(servers.etcd.endpoints, prefix);
    await kubectl(['-n', 'shop', 'autoscale', 'deployment', 'web', '--max', '7']);
    const page = await visit(`${url}/#scope=shop`);
    const main = textOf(page, 'main');

    await page.getByLabel('Find a kind').fill('hpa');
    await page.getByRole('button', { name: 'HorizontalPodAutoscaler' }).click();
    await expect.poll(main).toMatch(/web[^]*Deployment\/web\s+1\s+7/);
    await go(page, 'record=deployment/shop/web/web&panel=events&tab=changes');
    await expect.poll(textOf(page, '.cluster-events')).toMatch(/ScalingReplicaSet[^]*Scaled up/);
    await expect.poll(main).toContain('First seen');
    expect(await main()).not.toContain('ScalingReplicaSet');

    await go(page, 'kind=resource/Lease.coordination.k8s.io');
    await expect.poll(main).toMatch(/Not recorded: the mirror skips heartbeats/);
    await go(page, `scope=shop&at=${before}`);
    await expect.poll(main).toMatch(/Not recorded before/);
    await go(page, 'scope=tpyo');
    await expect.poll(main).toContain('has had no namespace tpyo');

    await mirror.stop();
    await kubectl(['-n', 'shop', 'label', 'pods', '--all', 'missed=yes']);
    const during = new Date().toISOString();
    await start();
    await go(page, `scope=shop&at=${during}&record=service/shop/web`);
    await expect.poll(indicator(page)).toBe('Live');
    await expect.poll(textOf(page, '.table .banner')).toContain('may be missing: the mirror was away');
    await go(page, 'tab=changes');
    await expect.poll(() => page.locator('.changes .banner', { hasText: 'may be missing' }).count()).toBe(1);
  });

  test("a record's YAML, selected and copied, reads as the record", async () => {
    const { registry, url } = await setUp();
    const value = { on: 'yes', count: '1_000', id: 1234567890123456789n, script: 'a\n\n\n  b \n', last: 'c\n\nd\n\n' };
    await registry.put('test/a', value);
    const page = await visit(`${url}/#kind=test`, { permissions: ['clipboard-read', 'clipboard-write'] });
    await page.getByRole('gridcell').first().click();
    await page.locator('.code').selectText();
    await page.keyboard.press('ControlOrMeta+C');
    const copied: string = await page.evaluate('navigator.clipboard.readText()');
    expect(copied).toBe(printYaml(value));
    expect(parseDocuments(copied, 'copied')[0].value).toEqual(value);
  });

  test('brings back a deleted pod with the slider, keeps that in the link, and compares two moments', async () => {
    const { registry, url } = await setUp();
    await Promise.all([addPod(registry, 'kept'), addPod(registry, 'doomed')]);
    const before = await pause();
    await registry.delete('pod/shop/web/web/doomed');
    await registry.put('pod/shop/web/web/kept', pod('kept', { app: 'shop' }));
    const page = await visit(`${url}/#range=2m`, { locale: 'en-GB' });
    await expect.poll(names(page)).toEqual(['kept']);

    await drag(page, 'Moment', before);
    await expect.poll(names(page)).toEqual(['doomed', 'kept']);
    await page.getByRole('gridcell', { name: 'doomed' }).click();
    const linked = await visit(page.url());
    await expect.poll(names(linked)).toEqual(['doomed', 'kept']);
    await expect.poll(textOf(linked, '.panel .code')).toContain('name: doomed');
    await linked.getByRole('button', { name: 'Back to now' }).click();
    await expect.poll(names(linked)).toEqual(['kept']);
    await expect.poll(textOf(linked, '.panel')).toContain('does not exist now');

    await page.bringToFront();
    await page.getByRole('button', { name: 'Compare' }).click();
    await expect
      .poll(textOf(page, '.change-line'))
      .toMatch(/pod doomed\s+Removed[^]*pod kept\s+labels.app: web → shop/);
    await page.getByRole('slider', { name: 'Compare from' }).press('End');
    await expect.poll(textOf(page, '.content')).toContain('No difference');
  });

  test("shows a record's changes with who and why, marks releases, and steps through changes by keyboard", async () => {
    const { registry, url } = await setUp();
    await registry.put('test/limits', { most: 1 });
    await registry.put(
      'test/limits',
      { most: 2 },
      { actor: 'tuner', reason: 'more load', origin: { release: 'shop#7' } },
    );
    const page = await visit(url);
    await page.getByRole('button', { name: 'test', exact: true }).press('Enter');
    await page.getByRole('grid').press('ArrowDown');
    await page.keyboard.press('Enter');
    await expect.poll(textOf(page, '.panel .code')).toMatch(/^most: 2\s*$/);
    await page.keyboard.press('[');
    await expect.poll(textOf(page, '.panel .code')).toMatch(/^most: 1\s*$/);
    await page.keyboard.press(']');
    await expect.poll(textOf(page, '.panel .code')).toMatch(/^most: 2\s*$/);

    await page.getByRole('tab', { name: 'History' }).press('Enter');
    await expect.poll(textOf(page, '.change-details')).toContain('by tuner · more load · release shop#7');
    expect([await textOf(page, '.removed')(), await textOf(page, '.added')()]).toEqual(['most: 1\n', 'most: 2\n']);
    await expect.poll(textOf(page, '.flag')).toBe('shop#7');
    await page.keyboard.press('Escape');
    await expect.poll(() => page.locator('.panel').count()).toBe(0);
  });

  test('says that it is stale while the gateway is down, and then catches up by itself', async () => {
    const [port] = await freePorts(1);
    const { registry, url, gateway } = await setUp({ port });
    await addPod(registry, 'before');
    const page = await visit(url);
    await expect.poll(indicator(page)).toBe('Live');
    await gateway.close();
    await expect.poll(indicator(page)).toMatch(/^Stale since/);
    expect(await names(page)()).toEqual(['before']);

    await addPod(registry, 'meanwhile');
    await registry.delete('pod/shop/web/web/before');
    await servers.compact();
    await serve({ registry, dashboard: built(), port });
    await expect.poll(names(page)).toEqual(['meanwhile']);
    await expect.poll(indicator(page)).toBe('Live');
  });

  test('shows markup as text wherever it was stored, and survives values of any shape', async () => {
    const { registry, url, call } = await setUp();
    const markup = '<img src=x onerror=alert(1)><b>bold';
    const key = `pod/shop/web/web/${markup}`;
    await registry.put(key, pod('a'));
    await registry.put(key, pod(markup, { note: markup }), {
      actor: markup,
      reason: markup,
      origin: { release: markup },
    });
    const odd = [
      null,
      0,
      'text',
      [1],
      { metadata: 5, labels: [1], status: { conditions: [null], phase: 'constructor' } },
    ];
    await Promise.all(odd.map((value, index) => registry.put(`test/${index}`, value)));

    const page = await visit(url, { viewport: { width: 1900, height: 900 } });
    await expect.poll(names(page)).toEqual([markup]);
    expect(await textOf(page, '.table .labels')()).toBe(`note=${markup}`);
    await page.getByRole('gridcell', { name: markup, exact: true }).click();
    await expect.poll(textOf(page, '.panel .code')).toContain(`note: ${markup}`);
    await page.getByRole('tab', { name: 'History' }).click();
    await expect.poll(textOf(page, '.change-details')).toContain(`by ${markup} · ${markup}`);
    expect(await page.locator('b, img:not(.brand img)').count()).toBe(0);
    expect((await call('/')).headers.get('content-security-policy')).toMatch(
      /^default-src 'none'; script-src 'self';(?!.*unsafe)/,
    );

    await page.getByRole('button', { name: 'test', exact: true }).click();
    await expect.poll(names(page)).toEqual(['0', '1', '2', '3', '4']);
  });

  test('keeps the images of pods in sight beside an open record, at a width of 1800 pixels', async () => {
    const { registry, url } = await setUp();
    await addPod(registry, 'a');
    const page = await visit(`${url}/#record=pod/shop/web/web/a`, { viewport: { width: 1800, height: 900 } });
    await page.locator('.panel .code').waitFor();
    const { x: edge } = (await page.locator('.panel').boundingBox())!;
    const inSight = () =>
      page
        .getByRole('columnheader')
        .evaluateAll(
          (all, x) => all.filter((each) => each.getBoundingClientRect().right <= x).map((each) => each.textContent),
          edge,
        );
    await expect.poll(inSight).toEqual(['Name', 'Status', 'Age', 'Namespace', 'Ready', 'Restarts', 'Images']);
  });

  test('renders only the rows in sight of 10,000, and filters them', async () => {
    const { registry, url } = await setUp();
    await Promise.all(
      Array.from({ length: 10_000 }, (_, n) => addPod(registry, `p${10_000 + n}`, { shard: String(n % 100) })),
    );
    const page = await visit(url);
    await expect.poll(textOf(page, '.footer')).toContain('10,000 records');
    expect(await page.getByRole('row').count()).toBeLessThan(60);
    await page.getByRole('grid').press('End');
    await expect.poll(async () => (await names(page)()).at(-1)).toBe('p19999');

    await page.getByLabel('Label selector').fill('shard in (7, 8),shard!=8');
    await expect.poll(textOf(page, '.footer')).toContain('100 of 10,000 records');
    await page.getByRole('button', { name: 'Name', exact: true }).dblclick();
    await expect.poll(async () => (await names(page)()).at(0)).toBe('p19907');
    await page.getByLabel('Search').fill('P190');
    await expect.poll(names(page)).toEqual(['p19007']);
    await page.getByLabel('Search').fill('nothing');
    await expect.poll(textOf(page, '.table')).toContain('Nothing matches');
  });

  test('asks for a token, shows only what it covers, switches clusters, and fits a phone', async () => {
    const clusters = { prod: (await servers.open()).registry, staging: (await servers.open()).registry };
    await addPod(clusters.prod, 'ours');
    await clusters.prod.put('pod/other/web/web/theirs', pod('theirs'));
    const token = 'a-token-for-these-tests';
    const { url } = await serve({
      clusters,
      dashboard: built(),
      tokens: [{ name: 'shop', token, paths: ['pod/shop'] }],
    });
    const page = await visit(url, { viewport: { width: 375, height: 700 } });
    await page.getByLabel('Token').fill('wrong');
    await page.keyboard.press('Enter');
    await page.getByText('does not know that token').waitFor();
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await expect.poll(names(page)).toEqual(['ours']);
    expect(page.url()).not.toContain(token);

    await page.getByRole('button', { name: 'Browse' }).click();
    await page.getByRole('treeitem', { name: 'web' }).click();
    await expect.poll(textOf(page, '.breadcrumbs')).toMatch(/shop\s+web/);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);
    await page.getByLabel('Cluster').selectOption('staging');
    await expect.poll(textOf(page, '.table')).toContain('no mirror has run on this prefix');
  });

  test('hides secret values and credentials from a token that may read them, until it asks', async () => {
    const keyring = generateKey();
    const { registry, prefix } = await servers.open({ keyring });
    const cluster = await startCluster(servers.etcd.endpoints, prefix, { ANNALS_KEYRING: keyring });
    for (const password of ['hunter-1', 'hunter-2']) {
      await registry.put('test/db', { password }, { encrypt: true });
      await cluster.kubectl(['-n', 'shop', 'set', 'env', 'deployment/web', `DB_PASSWORD=${password}`]);
    }
    const [trusted, plain] = ['a-token-with-secrets', 'a-token-without-them'];
    const tokens = [
      { name: 'trusted', token: trusted, secrets: true },
      { name: 'plain', token: plain },
    ];
    const { url } = await serve({ registry, dashboard: built(), tokens });
    const page = await visit(url);
    const signIn = (token: string) =>
      page
        .getByLabel('Token')
        .fill(token)
        .then(() => page.keyboard.press('Enter'));
    const press = (name: string) => page.getByRole('button', { name }).click();
    const views: [route: string, hidden: RegExp, shown: RegExp][] = [
      ['kind=test', /db\s+\w+\s+withheld/, /"password":"hunter-2"/],
      ['kind=test&record=test/db', /choose Show secrets/, /password: hunter-2/],
      ['kind=test&tab=changes', /the values are withheld/, /password: hunter-1 → hunter-2/],
      [
        'scope=shop&tab=changes',
        /env DB_PASSWORD of web: <encrypted:\w+> → <encrypted:/,
        /of web: hunter-1 → hunter-2/,
      ],
      ['record=deployment/shop/web/web', /value: <encrypted:/, /value: hunter-2/],
    ];
    await signIn(trusted);
    for (const [route, hidden, shown] of views) {
      await page.goto(`${url}/#${route}`);
      await expect.poll(textOf(page, 'body'), { message: route }).toMatch(hidden);
      expect(await page.content(), route).not.toContain('hunter');
      await press('Show secrets');
      await expect.poll(textOf(page, 'body'), { message: route }).toMatch(shown);
      await press('Hide secrets');
      await expect.poll(() => page.content(), { message: route }).not.toContain('hunter');
    }

    // Neither a reload nor the next sign-in finds them shown.
    for (const leave of [() => page.reload(), () => press('Sign out').then(() => signIn(trusted))]) {
      await press('Show secrets');
      await expect.poll(textOf(page, '.panel')).toContain('hunter-2');
      await leave();
      await expect.poll(textOf(page, '.panel')).toContain('<encrypted:');
    }
    await press('Sign out').then(() => signIn(plain));
    await expect.poll(textOf(page, '.panel')).toContain('<encrypted:');
    expect(await page.getByRole('button', { name: 'Show secrets' }).count()).toBe(0);
  });

  test.skipIf(!installed('nginx'))(
    'works live under a sub-path behind nginx, whether or not that strips it',
    async () => {
      const { registry, url } = await setUp();
      const prefixed = await serve({ registry, dashboard: built(), basePath: '/kept' });
      const proxy = await startNginx(`
      location /ops/annals/ { proxy_pass ${url}/; proxy_http_version 1.1; proxy_set_header Host $http_host; }
      location /kept { proxy_pass ${prefixed.url}; }`);
      const expected: string[] = [];
      for (const path of ['/ops/annals', '/kept']) {
        const page = await visit(proxy + path);
        await expect.poll(indicator(page)).toBe('Live');
        expected.push(`pod-${expected.length}`);
        await addPod(registry, expected.at(-1)!);
        await expect.poll(names(page)).toEqual(expected);
      }
    },
  );
});
