import { importRegistry } from '../../store/index.ts';
import { formatBytes } from '../../text/index.ts';
import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { print } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count } from '../terminal/text.ts';

export async function importFrom(cli: Invocation, _options: object, file: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const target = await cli.target();
  await cli.nameTarget({ prefix: target.prefix ?? '/annals' });
  using progress = new Progress();
  const summary = await importRegistry(file === '-' ? process.stdin : file, {
    ...target,
    onProgress: ({ phase, done, total }) =>
      progress.update(
        `${phase === 'checking' ? 'Checking' : 'Importing'}: ${formatBytes(done)}`,
        total && done / total,
      ),
    signal: cli.signal,
  });
  if (format !== 'table') return printData(format, summary);
  const { records, changes, rev } = summary;
  print(`Imported ${count(records, 'record')} and ${count(changes, 'change')}, up to revision ${rev}.`);
}
