import { readText } from '../../sync/manifests/text.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printEntry } from '../records/entries.ts';
import { parseValue } from '../records/value.ts';
import { print } from '../terminal/output.ts';
import { safe } from '../terminal/text.ts';

interface PutFlags {
  filename?: string;
  /** Milliseconds. */
  ttl?: number;
  rev?: number;
  create?: boolean;
  replace?: boolean;
  force?: boolean;
  reason?: string;
}

export async function put(cli: Invocation, options: PutFlags, path: string, json?: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const { filename, ttl, rev, force, reason } = options;
  const value = await readValue(cli, json, filename);
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  const verb = options.create ? 'create' : options.replace ? 'replace' : 'put';
  const entry = await registry[verb](path, value, { ttl: ttl && ttl / 1000, rev, force, reason, signal: cli.signal });
  if (format !== 'table') return printEntry(format, entry);
  print(`${safe(entry.key)} ${entry.createRev === entry.rev ? 'created' : 'updated'} at revision ${entry.rev}`);
}

async function readValue(cli: Invocation, json: string | undefined, file: string | undefined): Promise<unknown> {
  if ((json === undefined) === (file === undefined)) {
    throw usageError('Give the value once: as JSON after the path, or with -f FILE, or with -f - on standard input.');
  }
  const path = json === '-' ? json : file;
  if (path === undefined) return parseValue(json ?? '', 'the value', true);
  const { name, text } = await readText(path, cli.signal);
  return parseValue(text, name, /\.json$/i.test(path) || (!/\.ya?ml$/i.test(path) && /^\s*[[{]/.test(text)));
}
