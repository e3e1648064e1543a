import type { Engine } from '../engine.ts';
import type { Export, ExportOptions, ExportSummary, ImportOptions, ImportSource, TransferSummary } from './types.ts';

export function exportOf(engine: Engine, options: ExportOptions): Export {
  const result = {
    summary: undefined as ExportSummary | undefined,
    async *[Symbol.asyncIterator](): AsyncGenerator<string> {
      const { Exporter } = await import('./export.ts');
      result.summary = yield* new Exporter(engine, options).text();
    },
  };
  return result;
}

/**
 * Imports a whole export into an empty prefix, or one made `after` a cursor into a prefix that has only been imported
 * into, up to that cursor. History keeps its revisions, so old cursors stay valid. The file is checked to its end before
 * anything is written. If it is interrupted, `connect` refuses the prefix until it has been run again.
 */
export async function importRegistry(source: ImportSource, options: ImportOptions = {}): Promise<TransferSummary> {
  return (await import('./import.ts')).runImport(source, options);
}
