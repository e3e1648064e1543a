#!/usr/bin/env node
import { runProgram } from './program.ts';
import { finishOutput } from './terminal/output.ts';

const code = await runProgram(process.argv.slice(2));
await finishOutput();
// A command that failed or was interrupted may leave a read of standard input, or a connection attempt, pending.
process.exit(code);
