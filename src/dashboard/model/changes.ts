import { structuredPatch } from 'diff';
import type { Event, Gap } from '../../client/index.ts';
import {
  authorOf,
  type ChangeSummary,
  describeCascade,
  describeEvent,
  type FieldDifference,
  gapSentence,
  isEventPath,
  isFirstSeen,
  readEvent,
  summarizeUpdate,
  withoutBookkeeping,
} from '../../kinds/index.ts';
import { printYaml } from '../../text/yaml/index.ts';
import { memoize } from './memoize.ts';
import { formatTime } from './time.ts';

/** A line of a diff. A `gap` stands for unchanged lines that are left out. */
export interface DiffLine {
  type: 'added' | 'removed' | 'same' | 'gap';
  text: string;
}

const LINE_TYPES: Record<string, DiffLine['type']> = { '+': 'added', '-': 'removed' };
const UNNAMED_AUTHORS: Record<string, string> = {
  expiry: 'its TTL',
  outside: 'an edit outside Annals',
};
const DIFF_TIMEOUT_MS = 500;

/** The lines that differ between two values' YAML, with a few around them. */
export function diffLines(before: unknown, after: unknown): DiffLine[] {
  const [old, fresh] = [printYaml(withoutBookkeeping(before)), printYaml(withoutBookkeeping(after))];
  const patch = structuredPatch('', '', old, fresh, '', '', { context: 2, timeout: DIFF_TIMEOUT_MS });
  const all = (type: DiffLine['type'], text: string): DiffLine[] =>
    text.split('\n').map((line) => ({ type, text: line }));
  if (!patch) return [...all('removed', old), ...all('added', fresh)];
  return patch.hunks.flatMap(({ lines }, index) => [
    ...(index > 0 ? all('gap', '⋯') : []),
    ...lines.map((line): DiffLine => ({ type: LINE_TYPES[line.charAt(0)] ?? 'same', text: line.slice(1) })),
  ]);
}

/** A changed field in few words, because a line of the page is short and opens to the whole diff. */
function describeField({ field, before, after }: FieldDifference): string {
  const dotted = field.replaceAll(/\[name=([^\]]*)]/g, '.$1');
  const name = dotted.replace(/^spec\.template\.spec\.(containers\.)?|^metadata\./, '') || 'value';
  if (after === undefined) return `${name} removed`;
  const isNested = [before, after].some((value) => typeof value === 'object' && value !== null);
  if (isNested) return before === undefined ? `${name} added` : name;
  const [old, fresh] = [before, after].map((value) => String(value).slice(0, 200)) as [string, string];
  if (before === undefined) return `${name}: ${fresh}`;
  // When only an image's tag changes, the image's name is left out.
  const image = field.endsWith('.image') ? old.slice(0, old.lastIndexOf(':') + 1) : '';
  const shared = fresh.startsWith(image) ? image.length : 0;
  return `${name}: ${old.slice(shared)} → ${fresh.slice(shared)}`;
}

/** Tells in one line how a record changed. */
export function summarize(key: string, before: unknown, after: unknown): ChangeSummary {
  return summarizeUpdate(key, before, after, describeField);
}

/** {@link summarize} for an event of any type. */
export const summarizeEvent = memoize((event: Event): ChangeSummary => {
  const plain = (text: string): ChangeSummary => ({ text, weight: 'notable' });
  if (event.movedFrom) return plain(`Moved from ${event.movedFrom}`);
  if (event.movedTo) return plain(`Moved to ${event.movedTo}`);
  if (isEventPath(event.key))
    return event.value ? plain(describeEvent(readEvent(event.value))) : { text: 'Expired', weight: 'routine' };
  if (event.type === 'create') return plain(isFirstSeen(event) ? 'First seen' : 'Created');
  if (event.type === 'delete') return plain(event.cause === 'expiry' ? 'Expired' : 'Deleted');
  if (event.withheld) return plain('Changed; the values are withheld');
  return event.previous === undefined ? plain('Changed') : summarize(event.key, event.previous, event.value);
});

/** Who made a change and why, as far as is known. */
export function attributionOf(event: Event): { who: string; why: string } {
  const who = authorOf(event) ?? UNNAMED_AUTHORS[event.cause] ?? 'unknown';
  const inferred = event.inferred && 'deduced afterwards';
  return {
    who,
    why: [
      event.causedBy && describeCascade(event.causedBy),
      event.reason,
      event.release && `release ${event.release}`,
      inferred,
    ]
      .filter(Boolean)
      .join(' · '),
  };
}

/** A gap as a sentence. It names no paths, so that the gaps which one outage leaves in each collection read alike. */
export function describeGap(gap: Gap): string {
  return gapSentence({ ...gap, paths: [] }, formatTime);
}
