import { AnnalsError } from '../../../errors/index.ts';
import { RECOVERING, type RegistryFormat } from '../../core/catalog/format.ts';
import { formatCursor, type Position } from '../../core/cursor.ts';
import { getRange, jsonBytes, type Op, under } from '../../core/etcd/types.ts';
import { emptyState } from '../../journal/format/state.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import type { ExportHeader } from './lines.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'catalog' | 'journalStore'>;

const WHOLE = 'whole';

/**
 * Marks the prefix as being imported into, and raises its revisions above the export's. The mark shuts out everyone
 * else, even an earlier run of this import. For a whole export, it also clears what an interrupted run has left.
 */
export async function claim(
  parts: Needs,
  { through, after }: Pick<ExportHeader, 'through' | 'after'>,
  importing = after ? formatCursor(through) : WHOLE,
): Promise<void> {
  const { etcd, layout, catalog } = parts;
  await catalog.refresh();
  const refused = (why: string): AnnalsError => refusal(parts, why, importing === RECOVERING ? 'recover' : 'import');
  const unfinished = catalog.format?.importing;
  const { results } = await etcd.read([{ get: layout.head, keysOnly: true }]);
  if (unfinished === undefined) {
    if (after) await checkContinues(parts, after);
    else if (await isUsed(parts)) throw refused('it is not empty. Choose another prefix');
  } else if (unfinished !== importing || (after && catalog.format?.importedCursor !== formatCursor(after))) {
    const which = unfinished === WHOLE ? 'a whole export' : `the export that ends at ${unfinished}`;
    const work = unfinished === RECOVERING ? 'a recovery from an archive' : `the import of ${which}`;
    throw refused(`${work} is unfinished. Run that one again first`);
  }
  await catalog.admit();

  const { rev } = await etcd.range({ get: layout.format });
  const { offset, version } = catalog.format!;
  const format: RegistryFormat = {
    ...(after && catalog.format),
    version,
    offset: offset + Math.max(0, through.rev - rev),
    importing,
  };
  const success: Op[] = [{ put: layout.format, value: jsonBytes(format) }];
  const { segments, index, chunks, descriptors, notes, requests, records } = layout;
  const cleared = after
    ? [under(notes)]
    : [records, ...[segments, index, chunks, descriptors, notes, requests].map(under)];
  success.push(...cleared.map(({ start, end }) => ({ delete: start, end })));
  if (!after) success.push({ delete: layout.head }, { put: layout.journal, value: jsonBytes(emptyState(0)) });
  const unwritten = { key: layout.head, is: 'rev' as const, value: results[0]!.kvs[0]?.rev ?? 0 };
  const { succeeded } = await etcd.txn({ checks: [catalog.check, unwritten], success });
  if (!succeeded) throw refused('another process is writing to it');
  await catalog.refresh();
}

function refusal({ layout }: Needs, why: string, verb = 'import'): AnnalsError {
  return new AnnalsError('REFUSED', `Cannot ${verb} into ${layout.prefix}: ${why}.`);
}

async function isUsed({ etcd, layout }: Needs): Promise<boolean> {
  const { kvs } = await etcd.range(getRange(layout.all, { keysOnly: true, limit: 3 }));
  // An import that was cut short at its very first step leaves these two.
  return kvs.some(({ key, version }) => version > 1 || (key !== layout.format && key !== layout.journal));
}

async function checkContinues(parts: Needs, after: Position): Promise<void> {
  const { etcd, layout, catalog } = parts;
  const { importedCursor, importedThrough = 0 } = catalog.format ?? {};
  const cursor = formatCursor(after);
  if (importedCursor !== cursor) {
    const here = importedCursor ? `what was imported ends at ${importedCursor}` : 'nothing was imported there';
    throw refusal(
      parts,
      `this export continues from ${cursor}, and ${here}. Import them in order, the whole one first`,
    );
  }
  const { now, state, archive } = await parts.journalStore.view();
  if (archive) throw refusal(parts, 'it has an archive, and an import would rewrite history that is in it');
  let changed = now.batch !== after.batch || state.horizon.rev > after.rev;
  for await (const page of etcd.pages(layout.records, { keysOnly: true })) {
    changed ||= page.some(({ rev }) => rev > importedThrough);
  }
  if (changed) throw refusal(parts, 'it has changed since the last import. Import them all into an empty prefix');
}
