import { AnnalsError } from '../../errors/index.ts';
import type { Format } from '../catalog/format.ts';
import { formatCursor, type Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import { getRange, jsonBytes, type Op, under } from '../etcd/types.ts';
import { emptyState } from '../journal/state.ts';
import type { Header } from './lines.ts';

const WHOLE = 'whole';

/**
 * Marks the prefix as being imported into, which shuts out everyone else, an earlier run of the import included, and
 * raises its revisions above the export's. For a whole export it also clears what an interrupted run has left.
 */
export async function claim(engine: Engine, { through, after }: Header): Promise<void> {
  const { etcd, layout, catalog } = engine.context;
  await catalog.refresh();
  const importing = after ? formatCursor(through) : WHOLE;
  const unfinished = catalog.format?.importing;
  const { results } = await etcd.read([{ get: layout.head, keysOnly: true }]);
  if (unfinished === undefined) await (after ? checkContinues(engine, after) : checkEmpty(engine));
  else if (unfinished !== importing || (after && catalog.format?.importedCursor !== formatCursor(after))) {
    const which = unfinished === WHOLE ? 'a whole export' : `the export that ends at ${unfinished}`;
    throw refused(engine, `the import of ${which} is unfinished. Run that one again first`);
  }
  await catalog.admit();

  const { rev } = await etcd.range({ get: layout.format });
  const { offset, version } = catalog.format!;
  const format: Format = {
    ...(after && catalog.format),
    version,
    offset: offset + Math.max(0, through.rev - rev),
    importing,
  };
  const success: Op[] = [{ put: layout.format, value: jsonBytes(format) }];
  const { segments, index, chunks, descriptors, notes, records } = layout;
  const cleared = after ? [under(notes)] : [records, ...[segments, index, chunks, descriptors, notes].map(under)];
  success.push(...cleared.map(({ start, end }) => ({ delete: start, end })));
  if (!after) success.push({ delete: layout.head }, { put: layout.journal, value: jsonBytes(emptyState(0)) });
  const unwritten = { key: layout.head, is: 'rev' as const, value: results[0]!.kvs[0]?.rev ?? 0 };
  const { succeeded } = await etcd.txn({ checks: [catalog.check, unwritten], success });
  if (!succeeded) throw refused(engine, 'another process is writing to it');
  await catalog.refresh();
}

function refused({ context }: Engine, why: string): AnnalsError {
  return new AnnalsError('REFUSED', `Cannot import into ${context.layout.prefix}: ${why}.`);
}

async function checkEmpty(engine: Engine): Promise<void> {
  const { etcd, layout } = engine.context;
  const { kvs } = await etcd.range(getRange(layout.all, { keysOnly: true, limit: 3 }));
  // An import that was cut short at its very first step leaves these two.
  const isUsed = kvs.some(({ key, version }) => version > 1 || (key !== layout.format && key !== layout.journal));
  if (isUsed) throw refused(engine, 'it is not empty. Choose another prefix');
}

async function checkContinues(engine: Engine, after: Position): Promise<void> {
  const { etcd, layout, catalog } = engine.context;
  const { importedCursor, importedThrough = 0 } = catalog.format ?? {};
  const cursor = formatCursor(after);
  if (importedCursor !== cursor) {
    const here = importedCursor ? `what was imported ends at ${importedCursor}` : 'nothing was imported there';
    throw refused(
      engine,
      `this export continues from ${cursor}, and ${here}. Import them in order, the whole one first`,
    );
  }
  const { now, state } = await engine.journal.log.view();
  let changed = now.batch !== after.batch || state.horizon.rev > after.rev;
  for await (const page of etcd.pages(layout.records, { keysOnly: true })) {
    changed ||= page.some(({ rev }) => rev > importedThrough);
  }
  if (changed) throw refused(engine, 'it has changed since the last import. Import them all into an empty prefix');
}
