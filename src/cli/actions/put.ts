import { parseDocuments } from '../../sync/manifests/documents.ts';
import { InputError } from '../../sync/manifests/input-error.ts';
import { readText } from '../../sync/manifests/text.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printEntry } from '../records/entries.ts';
import { print } from '../terminal/output.ts';
import { safe } from '../terminal/text.ts';

interface PutFlags {
  file?: string;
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
  const { file, ttl, rev, force, reason } = options;
  const value = await readValue(cli, json, file);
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
  const { name, text } =
    path === undefined ? { name: 'the value', text: json ?? '' } : await readText(path, cli.signal);
  // As YAML, mistyped JSON would be stored as something else: {a:1} as a key without a value, and nul as a string.
  if (path === undefined || /\.json$/i.test(path)) checkJson(text, name);
  const [document, second] = parseDocuments(text, name);
  if (!document) throw new InputError([{ file: name, message: 'It holds no value.' }]);
  if (!second) return document.value;
  const message = 'A second document begins here, but a record holds one value. For Kubernetes objects, use apply.';
  throw new InputError([{ file: name, line: second.line, message }]);
}

/** The parser's own message is not shown, because it quotes the text, which may be secret. */
function checkJson(text: string, name: string): void {
  try {
    JSON.parse(text);
  } catch (error) {
    const position = /at position (\d+)/.exec(String(error))?.[1];
    const line = position && text.includes('\n') ? text.slice(0, Number(position)).split('\n').length : undefined;
    const message = `This is not JSON. Names and strings need double quotes, as in '{"name": "web"}' or '"text"'.`;
    throw new InputError([{ file: name, line, message }]);
  }
}
