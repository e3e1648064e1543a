import { print, write } from './output.ts';
import { safeLines } from './text.ts';

/** What `-o` takes. */
export const FORMATS = ['table', 'json', 'jsonl', 'yaml', 'name', 'manifest'] as const;

/** One of {@link FORMATS}. */
export type Format = (typeof FORMATS)[number];

/** The formats that print any value as it is. */
export type DataFormat = 'json' | 'jsonl' | 'yaml';

/** JSON that is safe to show on a terminal. */
export function toJson(value: unknown, indent?: number): string {
  return safeLines(JSON.stringify(value, undefined, indent) ?? 'null');
}

/** A YAML document that YAML 1.1 readers, kubectl among them, and YAML 1.2 readers understand alike. */
export async function toYaml(value: unknown): Promise<string> {
  const { dump } = await import('js-yaml');
  return dump(value, { lineWidth: -1, noRefs: true, noArrayIndent: true, skipInvalid: true });
}

/** Prints one value for scripts. */
export async function printData(format: DataFormat, value: unknown): Promise<void> {
  if (format === 'yaml') write(await toYaml(value));
  else print(toJson(value, format === 'json' ? 2 : undefined));
}
