import { aroundEach } from 'vitest';
import { currentTest } from './processes-only.ts';

aroundEach((runTest, context) => currentTest.run(context, runTest));
