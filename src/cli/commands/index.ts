import type { Command } from 'commander';
import { defineApply, defineReconcile, defineRollback } from './apply.ts';
import { defineCrd } from './crd.ts';
import { defineKeygen } from './keygen.ts';
import { defineWait } from './wait.ts';

/** What declares each command, under its heading in the help. */
export const commands: Record<string, ((program: Command) => void)[]> = {
  Run: [],
  Read: [],
  Write: [],
  Kubernetes: [defineApply, defineRollback, defineReconcile, defineWait, defineCrd],
  Maintain: [defineKeygen],
};
