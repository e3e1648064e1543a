import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { serve } from '../gateway/support.ts';
import { addPod, chromiumPath, textOf, usePages } from './browser.ts';

describe.skipIf(!chromiumPath)('The Query tab', () => {
  const { visit, servers, built } = usePages();

  test('runs examples and queries over all clusters, with links, a chart and a download', async () => {
    const [{ registry: east }, { registry: west }] = [await servers.open(), await servers.open()];
    await addPod(east, 'web-1');
    await addPod(west, 'web-2', { team: "it's-ours" });
    const markup = '=1+1<img src=x onerror=alert(1)>';
    await east.put('test/note', markup);
    const sql = { cacheDirectory: join(inject('runDirectory'), 'page-sql') };
    const { url } = await serve({ clusters: { east, west }, dashboard: built(), sql });
    const page = await visit(`${url}/#cluster=east`);
    const rows = textOf(page, '.query-rows tbody tr');
    const run = async (query: string) => {
      await page.getByLabel('SQL').fill(query);
      await page.keyboard.press('Control+Enter');
    };

    await page.getByRole('tab', { name: 'Query' }).click();
    await page.getByRole('button', { name: 'containers', exact: true }).click();
    await expect.poll(textOf(page, '.query-tables')).toMatch(/memory_limit\s+BIGINT\s+In bytes/);
    await page.getByRole('button', { name: 'Which images run where' }).click();
    await expect.poll(rows).toMatch(/example.com\/web:1\s+east\s+shop\s+1[^]*west\s+shop\s+1/);

    await run('SELECT nothing FROM records');
    await expect.poll(textOf(page, '.query-error')).toMatch(/Binder Error[^]*LINE 1: SELECT nothing[^]*\^/);

    await run(
      "SELECT now() - INTERVAL (range) HOUR AS hour, range AS n, value->>'$' AS text FROM range(3), records WHERE kind = 'test'",
    );
    await expect.poll(rows).toContain(markup);
    expect(await page.locator('.query-chart circle').count()).toBe(3);
    expect(await page.locator('img:not(.brand img)').count()).toBe(0);
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Download CSV').click()]);
    expect(await readFile(await download.path(), 'utf8')).toMatch(/^\uFEFFhour,n,text\n[\dT:.-]+Z,0,'=1\+1<img/);

    await page.getByLabel('Search all clusters').fill("WEB it's-ours");
    await page.keyboard.press('Enter');
    await expect.poll(rows).toMatch(/^west\s+Pod\s+shop\s+web-2\s+value\s+pod\S+$/);
    await page.getByRole('link', { name: 'pod/shop/web/web/web-2' }).click();
    await expect.poll(textOf(page, '.panel')).toContain('web-2');
    expect(await page.getByLabel('Cluster', { exact: true }).inputValue()).toBe('west');

    // A row that has no key is linked by its kind, namespace and name.
    await run("SELECT cluster, kind, namespace, name FROM containers WHERE cluster = 'east'");
    await page.getByRole('table', { name: 'Result' }).getByRole('link', { name: 'web-1' }).click();
    await expect.poll(textOf(page, '.panel')).toMatch(/web-1[^]*Running/);
  });
});
