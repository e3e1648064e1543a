import type { Command } from 'commander';
import { defineApply, defineReconcile, defineRollback } from './apply.ts';
import { defineCompletion } from './completion.ts';
import { defineCrd } from './crd.ts';
import { defineKeygen } from './keygen.ts';
import { defineRetention } from './maintain.ts';
import { defineGet, defineHistory, defineList, defineWatch } from './read.ts';
import { defineServe } from './serve.ts';
import { defineWait } from './wait.ts';
import { defineDelete, definePurge, definePut } from './write.ts';

/** What declares each command, under its heading in the help. */
export const commands: Record<string, ((program: Command) => void)[]> = {
  Run: [defineServe],
  Read: [defineGet, defineList, defineWatch, defineHistory],
  Write: [definePut, defineDelete, definePurge],
  Kubernetes: [defineApply, defineRollback, defineReconcile, defineWait, defineCrd],
  Maintain: [defineRetention, defineKeygen, defineCompletion],
};
