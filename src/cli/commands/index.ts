import type { Command } from 'commander';
import { defineKeygen } from './keygen.ts';

/** What declares each command, under its heading in the help. */
export const commands: Record<string, ((program: Command) => void)[]> = {
  Run: [],
  Read: [],
  Write: [],
  Kubernetes: [],
  Maintain: [defineKeygen],
};
