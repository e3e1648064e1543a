import { describe, expect, test } from 'vitest';
import { freePorts } from '../../src/local/system/ports.ts';
import { serve } from '../gateway/support.ts';
import { addPod, chromiumPath, go, indicator, names, openWindow, textOf, usePages } from './browser.ts';

describe.skipIf(!chromiumPath)("the page's connection", () => {
  const { servers, visit, setUp, built } = usePages();

  test('stays live in more windows than a browser has connections for', async () => {
    const { registry, url } = await setUp();
    await addPod(registry, 'a');
    await registry.put('test/a', { version: 1 });
    const address = `${url}/#kind=test`;
    const windows = [await visit(address)];
    while (windows.length < 4) {
      await expect.poll(names(windows.at(-1)!)).toEqual(['a']);
      windows.push(await openWindow(windows[0].context(), address));
    }
    await registry.put('test/b', { version: 2 });
    for (const page of windows) {
      await expect.poll(names(page)).toEqual(['a', 'b']);
      await go(page, 'kind=test&record=test/b');
      await expect.poll(textOf(page, '.panel .code')).toContain('version: 2');
      expect(await indicator(page)()).toBe('Live');
    }
  });

  test('keeps its last data under Stale when no stream is open, and recovers', async () => {
    const [port] = await freePorts(1);
    const tokens = [{ name: 'a', token: 'a-token-for-these-tests', paths: ['test'] }];
    const { registry, url, gateway } = await setUp({ port, tokens });
    await registry.put('test/a', { version: 1 });
    const page = await visit(`${url}/#kind=test&tab=changes&record=test/a`);
    await page.getByLabel('Token').fill(tokens[0].token);
    await page.keyboard.press('Enter');
    await expect.poll(textOf(page, '.columns')).toMatch(/Created[^]*version: 1/);

    const refused = Promise.all(
      ['history', 'kv'].map((route) =>
        page.waitForEvent('requestfailed', (request) => request.url().includes(`/v1/${route}`)),
      ),
    );
    await gateway.close();
    await refused;
    await expect.poll(indicator(page)).toMatch(/^Stale since/);
    expect(await textOf(page, '.columns')()).toMatch(/Created[^]*version: 1/);
    // This token covers neither the tree nor this collection, so the page has no stream at all.
    await go(page, 'kind=config');
    await expect.poll(textOf(page, 'main')).toContain('No collection');
    await expect.poll(indicator(page)).toMatch(/^Stale since/);
    await serve({ registry, dashboard: built(), port, tokens });
    await expect.poll(indicator(page)).toBe('Live');
  });

  test('opens a stream again that was refused', async () => {
    const { registry, url } = await setUp();
    await addPod(registry, 'a');
    const page = await visit(`${url}/healthz`);
    // A proxy that is being reconfigured answers in this way.
    await page.route('**/v1/watch**', (route) => route.fulfill({ status: 404 }));
    await page.goto(url);
    await expect.poll(indicator(page)).toMatch(/^Stale/);
    await page.unrouteAll();
    await expect.poll(names(page)).toEqual(['a']);
    await expect.poll(indicator(page)).toBe('Live');
  });

  test('gives the true reason for a refusal and a way on, and its logo stays in the cluster', async () => {
    const clusters = Object.fromEntries(
      await Promise.all(['prod', 'staging', 'trial'].map(async (name) => [name, (await servers.open()).registry])),
    );
    const tokens = [
      { name: 'old', token: 'a-token-that-has-expired', expires: new Date(0) },
      { name: 'limited', token: 'a-token-for-two-clusters', clusters: ['staging', 'trial'] },
    ];
    const { url } = await serve({ clusters, dashboard: built(), tokens });
    const page = await visit(`${url}/#cluster=prod`);
    for (const [index, answer] of ['The token has expired.', 'Those that you may use: staging, trial.'].entries()) {
      await page.getByLabel('Token').fill(tokens[index].token);
      await page.keyboard.press('Enter');
      await expect.poll(textOf(page, '[role=alert]')).toContain(answer);
    }
    expect(await page.getByRole('button', { name: 'Sign out' }).count()).toBe(1);
    await page.getByRole('link', { name: 'Open a cluster that you may use' }).click();
    await page.getByLabel('Cluster').selectOption('trial');
    await page.getByRole('tab', { name: 'Changes' }).click();
    await page.getByRole('link', { name: 'Annals' }).click();
    await expect.poll(textOf(page, '[role=tab][aria-selected=true]')).toBe('Pods');
    expect(await page.getByLabel('Cluster').inputValue()).toBe('trial');
  });
});
