import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import usual from '../../vitest.config.ts';

export default defineConfig((environment) => {
  const config = usual(environment);
  const root = fileURLToPath(new URL('../..', import.meta.url));
  return { ...config, test: { ...config.test, root, include: ['test/spark/*.check.ts'], testTimeout: 1_200_000 } };
});
