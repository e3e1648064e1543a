import { generateKey } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { note, print } from '../terminal/output.ts';

export async function keygen(cli: Invocation): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const key = generateKey();
  if (format === 'table') print(key);
  else await printData(format, { key });
  if (process.stdout.isTTY)
    note('Set ANNALS_KEYRING to this key, and keep a copy: what it encrypts is lost without it.');
}
