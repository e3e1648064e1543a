import { jsonSchemaOf } from '../../store/internal.ts';
import { readText } from '../../sync/manifests/text.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printEntry } from '../records/entries.ts';
import { isMeantAsJson, jsonValue, MAX_VALUE_FILE_BYTES, yamlValue } from '../records/value.ts';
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

/** The value to write. YAML stays text for now, because parsing it needs the collection's schema. */
type Source = { value: unknown } | { yaml: string; name: string };

export async function put(cli: Invocation, options: PutFlags, path: string, json?: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const { filename, ttl, rev, force, reason } = options;
  const source = await readSource(cli, json, filename);
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  const key = await registry.key(path, { signal: cli.signal });
  const value =
    'yaml' in source ? yamlValue(source.yaml, source.name, jsonSchemaOf(key.definition.schema)) : source.value;
  const verb = options.create ? 'create' : options.replace ? 'replace' : 'put';
  const entry = await registry[verb](key, value, { ttl: ttl && ttl / 1000, rev, force, reason, signal: cli.signal });
  if (format !== 'table') return printEntry(format, entry);
  print(`${safe(entry.key)} ${entry.createRev === entry.rev ? 'created' : 'updated'} at revision ${entry.rev}`);
}

async function readSource(cli: Invocation, json: string | undefined, file: string | undefined): Promise<Source> {
  if ((json === undefined) === (file === undefined)) {
    throw usageError('Give the value once: as JSON after the path, or with -f FILE, or with -f - on standard input.');
  }
  const path = json === '-' ? json : file;
  if (path === undefined) return { value: jsonValue(json ?? '', 'the value') };
  const { name, text } = await readText(path, { signal: cli.signal, maxBytes: MAX_VALUE_FILE_BYTES });
  return isMeantAsJson(path, text) ? { value: jsonValue(text, name) } : { yaml: text, name };
}
