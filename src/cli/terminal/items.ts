import { type DataFormat, printData } from './formats.ts';

/** Prints a short list for scripts: an item a line as `jsonl`, and otherwise `whole`. */
export async function printItems(
  format: DataFormat,
  items: readonly unknown[],
  whole: unknown = { items },
): Promise<void> {
  for (const value of format === 'jsonl' ? items : [whole]) await printData(format, value);
}
