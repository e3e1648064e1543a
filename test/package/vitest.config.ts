import { defineConfig } from 'vitest/config';

// `npm run test:package`. It installs from the network, so it is no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/package/*.check.ts'],
    globalSetup: 'test/support/global-setup.ts',
    testTimeout: 300_000,
    hookTimeout: 600_000,
  },
});
