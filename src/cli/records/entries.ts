import { describeUser } from '../../kinds/index.ts';
import type { Entry } from '../../store/index.ts';
import { type OutputFormat, printData, toJson, toYaml } from '../terminal/formats.ts';
import { itemPrinter, type ItemPrinter } from '../terminal/items.ts';
import { print, warn, write } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';
import { safe } from '../terminal/text.ts';
import { formatInstant } from '../terminal/time.ts';
import { obstacleTo } from './manifest.ts';

/** Prints one entry. The table format shows who wrote the entry, when and why, and then its value. */
export async function printEntry(
  format: Exclude<OutputFormat, 'manifest'>,
  entry: Entry,
  health?: string,
): Promise<void> {
  if (format === 'name') return print(safe(entry.key));
  if (format !== 'table') return printData(format, entry);
  const { key, rev, createRev, time, user, actor, owner, manager, release, reason, aliasOf, ttl, value } = entry;
  const facts = {
    Key: key,
    'Alias of': aliasOf,
    Status: health,
    Revision: rev === createRev ? rev : `${rev} (created at ${createRev})`,
    Written: time && formatInstant(time),
    User: user && describeUser(user),
    Groups: user?.groups?.join(', '),
    Client: user && ([user.agent, user.address].filter(Boolean).join(' from ') || undefined),
    [owner === 'mirror' ? 'Recorded by' : 'Actor']: actor,
    Manager: manager,
    Release: release,
    Reason: reason,
    TTL: ttl && `${ttl}s`,
  };
  const rows = Object.entries(facts).filter(([, fact]) => fact !== undefined);
  printTable(
    undefined,
    rows.map(([name, fact]) => [{ text: name, style: 'bold' }, fact]),
  );
  print(`\n${toJson(value, 2)}`);
}

/** Prints whole entries as they come, or their paths, or the manifests that `manifestOf` makes of them. */
export function entryPrinter(
  format: Exclude<OutputFormat, 'table'>,
  manifestOf: (entry: Entry) => Promise<object>,
): ItemPrinter<Entry> {
  if (format === 'name') return { add: ({ key }) => print(safe(key)) };
  if (format !== 'manifest') return itemPrinter(format, 'items');
  return {
    async add(entry) {
      const obstacle = obstacleTo(entry);
      if (obstacle) warn(`Left out: ${obstacle.message}`);
      else write(`---\n${await toYaml(await manifestOf(entry))}`);
    },
  };
}
