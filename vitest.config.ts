import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { versionDependent } from './test/version-dependent.ts';

const path = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

const inContainers = process.env.ANNALS_TEST_CONTAINERS === '1';
const servers = inContainers ? 'test/support/containers/index.ts' : 'src/testing.ts';

export default defineConfig(({ mode }) => ({
  resolve: {
    alias: [
      { find: /^annals$/, replacement: path('src/index.ts') },
      { find: /^(annals\/testing|[./]+src\/testing\.ts)$/, replacement: path(servers) },
      { find: /^annals\/(.+)$/, replacement: path('src/$1/index.ts') },
    ],
  },
  test: {
    include: mode === 'versions' ? versionDependent : ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: ['test/support/setup.ts', ...(inContainers ? ['test/support/containers/setup.ts'] : [])],
    // The tests mostly wait on servers, so more of them run at once than a small machine has cores.
    maxWorkers: 4,
    testTimeout: 90_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
  },
}));
