import { listKinds } from '../../insight/kinds.ts';
import type { Invocation } from '../invocation.ts';
import { printItems } from '../terminal/items.ts';
import { note, print } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';
import { safe } from '../terminal/text.ts';

export async function kinds(cli: Invocation): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const all = await listKinds(await cli.connect(), { signal: cli.signal });
  if (format === 'name') for (const { name } of all) print(safe(name));
  else if (format !== 'table') await printItems(format, all);
  else if (all.length === 0) note('No mirror has run on this prefix, so no kind is recorded.');
  else {
    printTable(
      ['NAME', 'SHORT NAMES', 'RECORDED'],
      all.map(({ name, shortNames, unrecorded }) => [
        name,
        shortNames?.join(',') || undefined,
        unrecorded ? { text: `no: ${unrecorded}`, style: 'yellow' } : 'yes',
      ]),
    );
  }
}
