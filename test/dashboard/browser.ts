import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Registry } from 'annals';
import { type Browser, type BrowserContext, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { bundleDashboard } from '../../scripts/bundle.js';
import { installed, pod, useEtcd } from '../gateway/support.ts';

export const chromiumPath = installed('chromium');

/** Starts etcd and a browser for the file, and builds the page. */
export function usePages() {
  const servers = useEtcd();
  let browser: Browser;
  let dashboard: string;
  beforeAll(async () => {
    dashboard = await mkdtemp(join(tmpdir(), 'annals-page-'));
    [browser] = await Promise.all([chromium.launch({ executablePath: chromiumPath }), bundleDashboard(dashboard)]);
  });
  afterAll(async () => {
    await browser?.close();
    await rm(dashboard, { recursive: true });
  });

  async function newProfile(options?: BrowserContextOptions) {
    const profile = await browser.newContext(options);
    onTestFinished(() => profile.close());
    return profile;
  }

  return {
    servers,
    newProfile,
    /** The folder of the built page. */
    built: () => dashboard,
    /** A registry, with a gateway that serves the page. */
    setUp: (options = {}) => servers.setUp({ dashboard, ...options }),
    /** Opens a page in a browser profile of its own. */
    visit: async (url: string, options?: BrowserContextOptions) => openWindow(await newProfile(options), url),
  };
}

/** Opens a page. The test fails if it throws, breaks its policy, or asks anything of another origin. */
export async function openWindow(profile: BrowserContext, url: string) {
  const page = await profile.newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(60_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content.Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

export const addPod = (registry: Registry, name: string, labels?: Record<string, string>) =>
  registry.put(`pod/shop/web/web/${name}`, pod(name, labels));

/** Changes the address's fragment, as following a link does. */
export const go = (page: Page, hash: string) => page.evaluate((to) => void (location.hash = to), hash);

// These make functions for `expect.poll`.

/** The names in the table's rows. */
export const names = (page: Page) => () => page.locator('[role=gridcell]:first-child').allTextContents();
export const indicator = (page: Page) => () => page.getByRole('status').textContent();
export const textOf = (page: Page, selector: string) => async () =>
  (await page.locator(selector).allInnerTexts()).join('\n');
