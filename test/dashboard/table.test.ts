import type { Locator, Page } from 'playwright-core';
import { describe, expect, test } from 'vitest';
import { pod, serve } from '../gateway/support.ts';
import { addPod, chromiumPath, go, indicator, names, textOf, usePages } from './browser.ts';

const LONG = 'payment-reconciliation-settlement-worker';
const ROLES = ['canary', 'primary', 'replica'];

const failing = (name: string, reason: string) => ({
  ...pod(name),
  status: { phase: 'Running', containerStatuses: [{ name: 'main', state: { waiting: { reason } } }] },
});

/** The characters of an element that are drawn whole, and that nothing covers or cuts off. */
function legible(element: Locator): Promise<string> {
  return element.evaluate((root) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    let text = '';
    for (let node = walker.nextNode(); node; node = walker.nextNode()) {
      for (let at = 0; at < node.textContent!.length; at++) {
        const range = document.createRange();
        range.setStart(node, at);
        range.setEnd(node, at + 1);
        const { right, top, height } = range.getBoundingClientRect();
        const holder = node.parentElement!;
        // An ellipsis takes the place of the last characters that would fit.
        const ellipsis = holder.scrollWidth > holder.clientWidth ? 12 : 0;
        if (document.elementFromPoint(right - 1 + ellipsis, top + height / 2) === holder) text += node.textContent![at];
      }
    }
    return text;
  });
}

const widthOf = (element: Locator) => async () => (await element.boundingBox())!.width;
const focused = (page: Page) => () =>
  page.evaluate(() => {
    const element = document.activeElement!;
    const row = document.getElementById(element.getAttribute('aria-activedescendant') ?? '');
    return row?.firstElementChild?.textContent ?? element.getAttribute('aria-label') ?? element.textContent;
  });

describe.skipIf(!chromiumPath)('the table and the tree', () => {
  const { servers, visit, setUp, built } = usePages();

  test('show the part in which long names differ, and can be resized', async () => {
    const { registry, url } = await setUp();
    const pods = ROLES.flatMap((role) =>
      Array.from({ length: 200 }, (_, n) => {
        const [app, name] = [`${LONG}-${role}`, `${LONG}-${role}-74f94cbffd-x${1000 + n}`];
        const spec = { containers: [{ name: 'main', image: `example.com/${app}:2.14.0` }] };
        return registry.put(`pod/shop/${app}/${app}/${name}`, { ...pod(name, { app }), spec });
      }),
    );
    await Promise.all(pods);
    const page = await visit(`${url}/#scope=shop`, { viewport: { width: 1280, height: 800 } });
    await expect.poll(textOf(page, '.footer')).toContain('600 records');
    const row = page.getByRole('row').nth(1);
    await expect.poll(() => legible(row.getByRole('gridcell').first())).toMatch(/^pay.*-canary.*-x1000$/);
    for (const [index, role] of ROLES.entries()) {
      expect(await legible(page.getByRole('treeitem').nth(index + 1))).toContain(role);
    }
    for (const cell of [row.getByRole('gridcell', { name: '2.14.0' }), row.locator('.labels')]) {
      await cell.scrollIntoViewIfNeeded();
      expect(await legible(cell)).toContain('-canary');
    }

    const [column, sidebar] = [page.getByRole('columnheader', { name: 'Name' }), page.locator('.sidebar')];
    const before = await widthOf(column)();
    const handle = (await page.getByRole('separator', { name: 'Resize Name' }).boundingBox())!;
    await page.mouse.move(handle.x + 3, handle.y + 10);
    await page.mouse.down();
    await page.mouse.move(handle.x + 103, handle.y + 10, { steps: 2 });
    await page.mouse.up();
    await page.getByRole('separator', { name: 'Resize the sidebar' }).press('ArrowRight');
    await page.reload();
    await expect.poll(widthOf(column)).toBe(before + 100);
    expect(await widthOf(sidebar)()).toBe(314);
  });

  test('fit a phone either way up, also when stale, and reach every column', async () => {
    const clusters = { 'production-europe': (await servers.open()).registry, staging: (await servers.open()).registry };
    for (const [index, name] of ['a', 'b', 'c', 'd', 'e'].entries()) {
      const spec = { containers: [{ name: 'main', image: `web:${9 - index}` }] };
      await clusters['production-europe'].put(`pod/shop/web/web/${name}`, { ...pod(name), spec });
    }
    const token = 'a-token-for-these-tests';
    const { url, gateway } = await serve({
      clusters,
      dashboard: built(),
      tokens: [{ name: 'a', token, secrets: true }],
    });
    const page = await visit(url, { viewport: { width: 844, height: 340 } });
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await expect.poll(() => legible(page.getByRole('gridcell', { name: 'd', exact: true }))).toBe('d');

    await page.setViewportSize({ width: 390, height: 700 });
    await page.getByRole('button', { name: 'Images' }).click();
    await expect.poll(names(page)).toEqual(['e', 'd', 'c', 'b', 'a']);
    expect(await legible(page.getByRole('row').nth(1))).toMatch(/^e.*web:5/);

    await gateway.close();
    await expect.poll(indicator(page)).toMatch(/^Stale/);
    expect(await legible(page.getByRole('button', { name: 'Sign out' }))).toBe('Sign out');
    expect(await widthOf(page.getByLabel('Cluster'))()).toBeGreaterThan(130);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);
  });

  test('sort as people count, keep the sort in the address, and scroll to what matters', async () => {
    const { registry, url } = await setUp();
    const reasons = ['ErrImagePull', 'CrashLoopBackOff', 'ErrImagePull'];
    await Promise.all([
      ...Array.from({ length: 100 }, (_, n) => addPod(registry, `db-${n + 1}`)),
      ...reasons.map((reason, n) => registry.put(`pod/shop/web/web/x-${n}`, failing(`x-${n}`, reason))),
      ...Array.from({ length: 80 }, (_, n) => registry.put(`pod/team-${n}/web/web/a`, pod('a'))),
    ]);
    const page = await visit(`${url}/#scope=team-70/web`);
    await expect.poll(() => legible(page.getByRole('treeitem', { selected: true }))).toContain('web');

    await go(page, 'scope=shop');
    const top = (count: number) => async () => (await names(page)()).slice(0, count);
    await expect.poll(top(6)).toEqual(['x-1', 'x-0', 'x-2', 'db-1', 'db-2', 'db-3']);
    for (const change of [() => page.getByLabel('Search').fill('shop'), () => go(page, 'scope=shop/web')]) {
      await page.getByRole('grid').press('End');
      await expect.poll(names(page)).toContain('db-100');
      await change();
      await expect.poll(top(1)).toEqual(['x-1']);
    }

    await page.getByRole('button', { name: 'Restarts' }).dblclick();
    await page.getByRole('button', { name: 'All namespaces' }).click();
    await page.getByRole('columnheader', { name: 'Namespace' }).waitFor();
    const linked = await visit(page.url());
    for (const each of [page, linked]) await expect.poll(textOf(each, '[aria-sort=descending]')).toMatch(/^Restarts/);
  });

  test('can be used by keyboard alone', async () => {
    const { registry, url } = await setUp();
    await Promise.all(['a-1', 'b-1', 'b-2', 'b-3'].map((name) => addPod(registry, name)));
    const page = await visit(url);
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await expect.poll(names(page)).toHaveLength(4);
    await press('Tab', 'Enter', 'ArrowDown');
    await expect.poll(focused(page)).toBe('a-1');

    await press('/', 'b', '-', 'ArrowDown');
    await expect.poll(focused(page)).toBe('b-1');
    await press('ArrowDown');
    await expect.poll(focused(page)).toBe('b-2');
    await registry.delete('pod/shop/web/web/b-2');
    await expect.poll(focused(page)).toBe('b-3');

    await press('Enter');
    await page.getByRole('button', { name: 'Close the record' }).press('Enter');
    await expect.poll(focused(page)).toBe('b-3');
    await press('/', 'Enter');
    await expect.poll(textOf(page, '.panel h2')).toMatch(/^pod b-1/);
    await press('/', 'Escape');
    await expect.poll(names(page)).toEqual(['a-1', 'b-1', 'b-3']);
    await press('Escape');
    await expect.poll(focused(page)).toBe('a-1');
    await press('b', 'ArrowDown', 'ArrowDown', 'Enter');
    await expect.poll(textOf(page, '.breadcrumbs')).toMatch(/shop\s+web/);
  });

  test('search exactly in quotes, call a bad selector bad, and add a label to any selector', async () => {
    const { registry, url } = await setUp();
    await addPod(registry, 'db-1', { app: 'a', tier: 'x' });
    await addPod(registry, 'db-10', { app: 'b', tier: 'y' });
    const page = await visit(url, { viewport: { width: 1900, height: 900 } });
    await page.getByLabel('Search').fill('"db-1"');
    await expect.poll(names(page)).toEqual(['db-1']);
    await page.getByLabel('Search').fill('app:a');
    await expect.poll(textOf(page, '.table')).toContain('as in app=web');
    await page.getByLabel('Search').fill('');

    const selector = page.getByLabel('Label selector');
    await selector.fill('app:a');
    await expect.poll(textOf(page, '.table')).toMatch(/not a label selector[^]*needs a label name at "app:a"/);
    await selector.fill('app in (a,b)');
    await page.getByRole('button', { name: 'tier=y' }).click();
    await expect.poll(names(page)).toEqual(['db-10']);
    await page.getByRole('button', { name: 'tier=y' }).click();
    expect(await selector.inputValue()).toBe('app in (a,b),tier=y');
  });
});
