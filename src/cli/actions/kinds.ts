import type { Invocation } from '../invocation.ts';
import { printCsv } from '../terminal/csv.ts';
import { printItems } from '../terminal/items.ts';
import { note, print } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';
import { safe } from '../terminal/text.ts';

export async function kinds(cli: Invocation): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name', 'csv');
  const reader = await cli.reader();
  const [all, mirror] = await Promise.all([reader.kinds(), reader.mirror()]);
  if (format === 'name') for (const { name } of all) print(safe(name));
  else if (format === 'csv') {
    printCsv(
      ['NAME', 'SHORT NAMES', 'KIND', 'PATH', 'SERVED', 'RECORDED', 'REASON'],
      all.map(({ name, shortNames, kind, path, gone, unrecorded }) => [
        name,
        shortNames?.join(),
        kind,
        path,
        !gone,
        !unrecorded,
        unrecorded,
      ]),
    );
  } else if (format !== 'table') await printItems(format, all);
  else if (all.length === 0)
    note(mirror.hasRun ? 'You may see no recorded kind.' : 'No mirror has run on this prefix, so no kind is recorded.');
  else {
    printTable(
      ['NAME', 'SHORT NAMES', 'RECORDED'],
      all.map(({ name, shortNames, unrecorded, gone }) => [
        name,
        shortNames?.join(',') || undefined,
        unrecorded
          ? { text: `no: ${unrecorded}`, style: 'yellow' }
          : gone
            ? 'yes, but the cluster no longer serves it'
            : 'yes',
      ]),
    );
  }
  const { namespaces = [], labels } = mirror;
  if (namespaces.length > 0) note(`Only these namespaces are recorded: ${namespaces.join(', ')}.`);
  if (labels) note(`Only objects with these labels are recorded: ${labels}.`);
}
