import { printJson } from '../../text/index.ts';
import { print, write } from './output.ts';
import { safeLines } from './text.ts';

/** The formats in which records are printed. */
export const FORMATS = ['table', 'json', 'jsonl', 'yaml', 'name', 'manifest'] as const;

/** One of {@link FORMATS}. */
export type OutputFormat = (typeof FORMATS)[number];

/** What `-o` takes. No command has them all. */
export const ALL_FORMATS = [...FORMATS, 'csv', 'wide', 'custom-columns', 'markdown'] as const;

/** One of {@link ALL_FORMATS}. */
export type AnyFormat = (typeof ALL_FORMATS)[number];

/** The formats that print any value as it is. */
export type DataFormat = 'json' | 'jsonl' | 'yaml';

/** JSON that is safe to show on a terminal. */
export function toJson(value: unknown, indent?: number): string {
  return safeLines(printJson(value, indent) ?? 'null');
}

/** A YAML document. The YAML printer is loaded on demand, as most commands never need it. */
export async function toYaml(value: unknown): Promise<string> {
  const { printYaml } = await import('../../text/yaml/index.ts');
  return printYaml(value);
}

/** Prints one value for scripts. */
export async function printData(format: DataFormat, value: unknown): Promise<void> {
  if (format === 'yaml') write(await toYaml(value));
  else print(toJson(value, format === 'json' ? 2 : undefined));
}
