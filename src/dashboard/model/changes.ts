import { structuredPatch } from 'diff';
import { stringify } from 'yaml';
import type { Event } from '../../client/index.ts';
import { healthOf } from './health.ts';
import { isObject, memoize } from './value.ts';

/** A line of a diff. A `gap` stands for unchanged lines that are left out. */
export interface DiffLine {
  type: 'added' | 'removed' | 'same' | 'gap';
  text: string;
}

interface FieldChange {
  path: string;
  before: unknown;
  after: unknown;
}

const BOOKKEEPING = /^metadata\.(resourceVersion|generation|annotations\..*(last-applied-configuration|\/revision))$/;
const STATUS = /^(status|conditions)\b/;
const LINE_TYPES: Record<string, DiffLine['type']> = { '+': 'added', '-': 'removed' };
const DIFF_TIMEOUT_MS = 500;
const SUMMARY_FIELDS = 3;

/** A value as YAML, with long lines left whole. */
export function toYaml(value: unknown): string {
  return value === undefined ? '' : stringify(value, { lineWidth: 0, aliasDuplicateObjects: false });
}

/** The lines that differ between two values' YAML, with a few around them. */
export function diffLines(before: unknown, after: unknown): DiffLine[] {
  const [old, fresh] = [toYaml(before), toYaml(after)];
  const patch = structuredPatch('', '', old, fresh, '', '', { context: 3, timeout: DIFF_TIMEOUT_MS });
  const all = (type: DiffLine['type'], text: string): DiffLine[] =>
    text.split('\n').map((line) => ({ type, text: line }));
  if (!patch) return [...all('removed', old), ...all('added', fresh)];
  return patch.hunks.flatMap(({ lines }, index) => [
    ...(index > 0 ? all('gap', '⋯') : []),
    ...lines.map((line): DiffLine => ({ type: LINE_TYPES[line.charAt(0)] ?? 'same', text: line.slice(1) })),
  ]);
}

function changedFields(before: unknown, after: unknown, path = ''): FieldChange[] {
  if (!isObject(before) || !isObject(after)) return before === after ? [] : [{ path, before, after }];
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((name) =>
    changedFields(before[name], after[name], path ? `${path}.${name}` : name),
  );
}

function describeField({ path, before, after }: FieldChange): string {
  // The end of a path tells the most: "containers.0.image".
  const name = path.replace(/^spec\.template\.spec\.|^metadata\./, '') || 'value';
  if (isObject(before) || isObject(after)) return name;
  if (after === undefined) return `${name} removed`;
  const brief = (value: unknown): string =>
    String(value)
      .replace(/^[\w.:-]+\/.*\//, '…/')
      .slice(0, 60);
  return before === undefined ? `${name}: ${brief(after)}` : `${name}: ${brief(before)} → ${brief(after)}`;
}

/** One line on how a record changed. It is `routine` if only the status changed, and health did not. */
export function summarize(key: string, before: unknown, after: unknown): { text: string; routine: boolean } {
  const fields = changedFields(before, after).filter(({ path }) => !BOOKKEEPING.test(path));
  const intended = fields.filter(({ path }) => !STATUS.test(path));
  const [was, is] = [healthOf(key, before).label, healthOf(key, after).label];
  const health = was === is ? [] : [`${was || 'Unknown'} → ${is || 'Unknown'}`];
  const shown = intended.length > 0 || health.length > 0 ? intended : fields;
  const more = shown.length > SUMMARY_FIELDS ? [`${shown.length - SUMMARY_FIELDS} more`] : [];
  const text = [...shown.slice(0, SUMMARY_FIELDS).map(describeField), ...more, ...health].join(', ');
  return { text: text || 'No field changed', routine: intended.length === 0 && was === is };
}

/** {@link summarize} for an event of any type. */
export const summarizeEvent = memoize((event: Event): { text: string; routine: boolean } => {
  const plain = (text: string): ReturnType<typeof summarize> => ({ text, routine: false });
  if (event.movedFrom) return plain(`Moved from ${event.movedFrom}`);
  if (event.movedTo) return plain(`Moved to ${event.movedTo}`);
  if (event.type === 'create') return plain('Created');
  if (event.type === 'delete') return plain(event.cause === 'expiry' ? 'Expired' : 'Deleted');
  if (event.withheld) return plain('Changed; the values are withheld');
  return event.previous === undefined ? plain('Changed') : summarize(event.key, event.previous, event.value);
});

/** Who made a change and why, as far as is known. */
export function attributionOf(event: Event): { who: string; why: string } {
  const who = event.manager ?? event.actor ?? (event.cause === 'expiry' ? 'its TTL' : 'an edit outside Annals');
  const inferred = event.inferred && 'deduced afterwards';
  return {
    who,
    why: [event.reason, event.release && `release ${event.release}`, inferred].filter(Boolean).join(' · '),
  };
}
