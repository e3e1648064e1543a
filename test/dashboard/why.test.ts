import type { Page } from 'playwright-core';
import { describe, expect, test } from 'vitest';
import { pod } from '../gateway/support.ts';
import { datedAt } from '../store/journal/support.ts';
import { chromiumPath, go, names, textOf, usePages } from './browser.ts';
import { recordIncident } from './incident.ts';

const CLIPBOARD = { permissions: ['clipboard-read', 'clipboard-write'] };

async function copied(page: Page, button: string): Promise<string> {
  await page.getByRole('button', { name: button, exact: true }).click();
  await page.getByText('Copied').first().waitFor();
  return page.evaluate('navigator.clipboard.readText()');
}

const laneNames = (page: Page) => () => page.locator('.lane-name').allTextContents();

describe.skipIf(!chromiumPath)('Why on the page', () => {
  const { visit, setUp } = usePages();

  test('leads from an unwell row to the change that did it, on a timeline that can be shared and copied', async () => {
    const { registry, url } = await setUp();
    const markup = '<img src=x onerror=alert(1)><b>bold';
    const { mend } = await recordIncident(registry, { message: markup });
    const page = await visit(`${url}/#scope=shop&kind=deployment`, CLIPBOARD);
    await page.getByRole('row', { name: 'Degraded' }).getByRole('button', { name: 'Why' }).click();
    await expect.poll(textOf(page, '.answer')).toMatch(/has been unwell since[^]*2 pods:? OOMKilled/);
    expect(await textOf(page, '.suspect')()).toMatch(
      /a guess, not proof\s+Deployment api\s+memory limit of main: 512Mi → 64Mi[^]*40s before the trouble began, .*kubectl-set/,
    );
    expect(await textOf(page, '.answer')()).toMatch(/the mirror was away[^]*ConfigMap settings/);
    expect(await copied(page, 'Copy')).toBe(await page.locator('.suspect .undo code').textContent());

    const unwellPod = expect.stringMatching(/^Pod .*x100[01]$/);
    await expect
      .poll(laneNames(page))
      .toEqual(['Deployment api', 'ConfigMap settings', unwellPod, unwellPod, 'Pod api-74f94cbffd-x1002']);
    const lanes = page.locator('.lane');
    expect(await lanes.nth(2).locator('.span').allTextContents()).toEqual(['Running', 'CrashLoopBackOff']);
    expect([await textOf(page, '.flag')(), await textOf(page, '.lane:has(.unseen) .name')()]).toEqual([
      'shop#7',
      'settings',
    ]);
    await lanes.getByRole('button', { name: 'BackOff' }).click();
    await expect.poll(textOf(page, '.story')).toContain(`BackOff ${markup}`);
    expect(await page.locator('b, img:not(.brand img)').count()).toBe(0);
    await lanes.first().getByRole('button', { name: 'First suspect' }).click();
    await expect.poll(textOf(page, '.story')).toMatch(/kubectl-set[^]*limits.memory\s+512Mi\s+64Mi/);

    const address = await copied(page, 'Copy link');
    expect(await copied(page, 'Copy as Markdown')).toMatch(/^# What happened to[^]*## Timeline[^]*512Mi → 64Mi/);
    await mend();
    const later = await visit(address);
    await expect.poll(textOf(later, '.story')).toMatch(/512Mi\s+64Mi/);
    expect(await textOf(later, 'main')()).toMatch(/As of[^]*has been unwell since/);
    await later.getByRole('button', { name: 'Back to now' }).click();
    await expect.poll(textOf(later, '.answer')).toContain('has recovered');
  });

  test('opens from the tree and the panel, and works by keyboard', async () => {
    const { registry, url } = await setUp();
    const { key } = await recordIncident(registry);
    const page = await visit(`${url}/#scope=shop`);
    await page.getByRole('treeitem', { name: 'shop' }).getByRole('button', { name: 'Why' }).click();
    await page.locator('.unwell', { hasText: 'Deployment api' }).getByRole('button', { name: 'Why' }).click();
    await expect.poll(textOf(page, '.why-head h2')).toBe('Deployment api in shop');
    await go(page, `scope=shop&record=${key}`);
    await page.locator('.panel').getByRole('button', { name: 'Why' }).click();
    await page.locator('.suspect').waitFor();
    await page.keyboard.press('Escape');

    await expect.poll(names(page)).toHaveLength(3);
    await page.getByRole('tab', { name: 'Workloads' }).press('Enter');
    await expect.poll(names(page)).toEqual(['api']);
    for (const name of ['t', 'ArrowDown', 'w']) await page.keyboard.press(name);
    await expect.poll(laneNames(page)).toContain('Deployment api');
    for (const name of ['t', 'ArrowDown', 'ArrowUp', 'ArrowRight', 'Enter']) await page.keyboard.press(name);
    await expect.poll(textOf(page, '.story')).toContain('512Mi → 64Mi');
    const [shown, stretch] = [textOf(page, '.timeline-head'), await textOf(page, '.timeline-head')()];
    await page.getByRole('button', { name: 'Zoom in' }).press('Enter');
    await expect.poll(shown).not.toBe(stretch);
    expect(await textOf(page, '.story')()).toContain('512Mi → 64Mi');
    await expect.poll(() => page.url()).toMatch(/since=.*until=.*mark=deployment/);
  });

  test('says when it has no suspect, and what the token does not cover', async () => {
    const token = 'a-token-for-these-tests';
    const { registry, url } = await setUp({ tokens: [{ name: 'a', token, paths: ['pod'] }] });
    const key = 'pod/shop/-/-/alone';
    await datedAt(registry, Date.now() - 5 * 3_600_000, () => registry.put(key, pod('alone')));
    await registry.put(key, { ...pod('alone'), status: { phase: 'Failed', reason: 'Evicted' } });
    const page = await visit(`${url}/#why=${key}`);
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await expect.poll(textOf(page, '.answer')).toMatch(/Evicted[^]*No suspect[^]*You may not see this/);
    await go(page, 'why=deployment/shop/-/other');
    await expect.poll(textOf(page, '[role=alert]')).toContain('Your permissions do not cover this');
  });

  test('has a lane for each of 1,500 pods, the unwell first, within the width of a phone', async () => {
    const { registry, url } = await setUp();
    const name = 'payment-reconciliation-settlement-worker-primary';
    const { key } = await recordIncident(registry, { name, pods: 1500 });
    const page = await visit(`${url}/#why=${key}`, { viewport: { width: 390, height: 800 } });
    await expect.poll(textOf(page, '.timeline > .byline')).toContain('1,450 more pods');
    expect(await page.locator('.lane').nth(2).innerText()).toMatch(/x100[01][^]*CrashLoopBackOff/);
    await page.getByRole('button', { name: 'Show more pods' }).click();
    await expect.poll(() => page.locator('.lane').count()).toBe(1502);
    await page.locator('.lane-name').last().click();
    await expect.poll(textOf(page, '.story')).toContain('Running');
    expect(await page.locator('.why .scroller').evaluate((area) => area.scrollWidth - area.clientWidth)).toBe(0);
  });
});
