// The process in which DuckDB runs one query. DuckDB's own limit on memory is soft, so only a process that can be ended
// bounds a query.
import { writeSync } from 'node:fs';
import { AnnalsError } from '../../errors/index.ts';
import { type EngineCalls, type EngineReply, type EngineRequest, OUT_OF_MEMORY } from '../protocol.ts';
import { explain } from './errors.ts';

const WATCH_MS = 20;

/** An orderly exit would wait for DuckDB's threads. */
function endAtOnce(): void {
  process.kill(process.pid, 'SIGKILL');
}

function watchMemory(limit: number): void {
  setInterval(() => {
    if (process.memoryUsage.rss() <= limit) return;
    writeSync(process.stderr.fd, OUT_OF_MEMORY);
    endAtOnce();
  }, WATCH_MS);
}

async function loadEngine(): Promise<EngineCalls> {
  try {
    return new (await import('./engine.ts')).Engine();
  } catch (error) {
    if (!String((error as NodeJS.ErrnoException).code).endsWith('MODULE_NOT_FOUND')) throw error;
    const remedy = 'Install Annals without --omit=optional, or run: npm install @duckdb/node-api@2.0.0-r.1';
    throw new AnnalsError('FAILED', `SQL needs DuckDB, which is not installed. ${remedy}`);
  }
}

let engine: Promise<EngineCalls> | undefined;

async function answer([name, input]: EngineRequest): Promise<EngineReply> {
  try {
    if (name === 'open') watchMemory(input.limits.memoryBytes);
    return { result: await (await (engine ??= loadEngine()))[name](input as never) };
  } catch (error) {
    const { code, message } = explain(error, name);
    return { code, message };
  }
}

process.on('message', (request: EngineRequest) => void answer(request).then((reply) => process.send!(reply)));
process.on('disconnect', endAtOnce);
