import { isFields } from '../../text/index.ts';
import { PLACEHOLDER } from './placeholders.ts';

/** A field's name, or an index in a list. */
export type PathStep = string | number;

/** A part of a text. */
export type TextRange = readonly [start: number, end: number];

/** A credential in an object, or its placeholder. It is all or a part of one string. */
export interface Credential {
  /** The field names and list indexes that lead to the string. */
  path: PathStep[];
  start: number;
  end: number;
  value: string;
  /** The path for people, as `spec.containers[web].env[DB_PASSWORD].value`. It omits indexes, which might shift. */
  field: string;
  /** The word or flag before the credential, which tells it from others in the field. Its placeholder has the same. */
  name: string;
}

/** The name that a pair such as `{ name: 'DB_PASSWORD', value: '…' }` gives its value. */
export function nameInPair({ name, key }: Record<string, unknown>): string | undefined {
  return typeof name === 'string' ? name : typeof key === 'string' ? key : undefined;
}

export function valueAt(object: unknown, path: readonly PathStep[]): unknown {
  return path.reduce((value, step) => (value as Record<PathStep, unknown>)[step], object);
}

function fieldOf(object: unknown, path: readonly PathStep[]): string {
  let [field, value] = ['', object];
  for (const step of path) {
    value = valueAt(value, [step]);
    if (typeof step === 'number') field += `[${(isFields(value) && nameInPair(value)) || ''}]`;
    else field += /^[\w-]+$/.test(step) ? `${field && '.'}${step}` : `[${JSON.stringify(step)}]`;
  }
  return field;
}

/** The credentials at these ranges of one string. The ranges must be in order and must not overlap. */
export function credentialsAt(object: unknown, path: PathStep[], ranges: readonly TextRange[]): Credential[] {
  const [text, field, last] = [valueAt(object, path) as string, fieldOf(object, path), path.at(-1)];
  const item = typeof last === 'number' ? valueAt(object, [...path.slice(0, -1), last - 1]) : undefined;
  const flag = typeof item === 'string' && /^-[\w.-]+$/.test(item) ? item : '';
  return ranges.map(([start, end], index) => {
    const lead = text.slice(Math.max(ranges[index - 1]?.[1] ?? 0, start - 100), start);
    const name = lead.match(/[\w.-]+/g)?.findLast((word) => word !== 'value') ?? flag;
    return { path, start, end, value: text.slice(start, end), field, name };
  });
}

/** The placeholders in an object, wherever they are. */
export function placeholdersIn(object: unknown): Credential[] {
  const look = (value: unknown, path: PathStep[]): Credential[] => {
    if (typeof value === 'string') {
      const ranges = [...value.matchAll(PLACEHOLDER)].map(({ 0: found, index }): TextRange => [
        index,
        index + found.length,
      ]);
      return ranges.length > 0 ? credentialsAt(object, path, ranges) : [];
    }
    if (Array.isArray(value)) return value.flatMap((item, index) => look(item, [...path, index]));
    return isFields(value) ? Object.entries(value).flatMap(([name, part]) => look(part, [...path, name])) : [];
  };
  return look(object, []);
}

/** The fields of an object that hold a placeholder. An object that has any must not be sent to a cluster. */
export function withheldFields(object: unknown): string[] {
  return [...new Set(placeholdersIn(object).map(({ field }) => field))];
}
