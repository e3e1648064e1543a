import { structuredPatch } from 'diff';
import type { Event } from '../../client/index.ts';
import { printYaml } from '../../text/yaml/index.ts';
import { healthOf } from './health.ts';
import { isObject, memoize, textAt } from './value.ts';

/** A line of a diff. A `gap` stands for unchanged lines that are left out. */
export interface DiffLine {
  type: 'added' | 'removed' | 'same' | 'gap';
  text: string;
}

/** A change in a line. It is an `edit` if someone meant it, and `routine` if it left even health as it was. */
export interface Summary {
  text: string;
  weight: 'edit' | 'notable' | 'routine';
}

interface FieldChange {
  path: string;
  before: unknown;
  after: unknown;
}

/** Annotations that only count or repeat a change. */
const BOOKKEEPING = /^release\.annals\/|\/last-applied-configuration$|^deployment\.kubernetes\.io\/revision$/;
/** Fields that the cluster sets as things take their course. */
const OBSERVED = /^(status|conditions|endpoints|ports|metadata\.deletion\w+|spec\.nodeName)(\.|$)/;
const LINE_TYPES: Record<string, DiffLine['type']> = { '+': 'added', '-': 'removed' };
const DIFF_TIMEOUT_MS = 500;
const SUMMARY_FIELDS = 3;

/** A Kubernetes object without what changes with every write. Any other value is left as it is. */
function essenceOf(value: unknown): unknown {
  if (!isObject(value) || !isObject(value.metadata) || value.metadata.resourceVersion === undefined) return value;
  const { resourceVersion: _version, generation: _generation, annotations, ...metadata } = value.metadata;
  const kept = Object.entries(isObject(annotations) ? annotations : {}).filter(([name]) => !BOOKKEEPING.test(name));
  return { ...value, metadata: kept.length > 0 ? { ...metadata, annotations: Object.fromEntries(kept) } : metadata };
}

/** The lines that differ between two values' YAML, with a few around them. */
export function diffLines(before: unknown, after: unknown): DiffLine[] {
  const [old, fresh] = [printYaml(essenceOf(before)), printYaml(essenceOf(after))];
  const patch = structuredPatch('', '', old, fresh, '', '', { context: 2, timeout: DIFF_TIMEOUT_MS });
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
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((field) => {
    // An item of a list is better known by its name than by its place.
    const name = (Array.isArray(after) && textAt(after[field] ?? before[field], 'name')) || field;
    return changedFields(before[field], after[field], path ? `${path}.${name}` : name);
  });
}

function describeField({ path, before, after }: FieldChange): string {
  const name = path.replace(/^spec\.template\.spec\.(containers\.)?|^metadata\./, '') || 'value';
  if (after === undefined) return `${name} removed`;
  if (isObject(before) || isObject(after)) return before === undefined ? `${name} added` : name;
  const [old, fresh] = [before, after].map((value) => String(value).slice(0, 200)) as [string, string];
  if (before === undefined) return `${name}: ${fresh}`;
  // Of two tags of one image, only the tags are of interest.
  const image = path.endsWith('.image') ? old.slice(0, old.lastIndexOf(':') + 1) : '';
  const shared = fresh.startsWith(image) ? image.length : 0;
  return `${name}: ${old.slice(shared)} → ${fresh.slice(shared)}`;
}

/** One line on how a record changed. */
export function summarize(key: string, before: unknown, after: unknown): Summary {
  const fields = changedFields(essenceOf(before), essenceOf(after));
  // A user's own record may well have a field named "status".
  const isMirrored = textAt(after, 'metadata.resourceVersion') !== '' || /^(endpoint|node\/status)\//.test(key);
  const intended = fields.filter(({ path }) => !isMirrored || !OBSERVED.test(path));
  const [was, is] = [healthOf(key, before).label, healthOf(key, after).label];
  const health = was === is ? [] : [`${was || 'Unknown'} → ${is || 'Unknown'}`];
  const shown = intended.length > 0 || health.length > 0 ? intended : fields;
  const more = shown.length > SUMMARY_FIELDS ? [`${shown.length - SUMMARY_FIELDS} more`] : [];
  const text = [...shown.slice(0, SUMMARY_FIELDS).map(describeField), ...more, ...health].join(', ');
  const otherwise = health.length > 0 ? 'notable' : 'routine';
  return { text: text || 'No field changed', weight: intended.length > 0 ? 'edit' : otherwise };
}

/** {@link summarize} for an event of any type. */
export const summarizeEvent = memoize((event: Event): Summary => {
  const plain = (text: string): Summary => ({ text, weight: 'notable' });
  if (event.movedFrom) return plain(`Moved from ${event.movedFrom}`);
  if (event.movedTo) return plain(`Moved to ${event.movedTo}`);
  if (event.type === 'create') return plain('Created');
  if (event.type === 'delete') return plain(event.cause === 'expiry' ? 'Expired' : 'Deleted');
  if (event.withheld) return plain('Changed; the values are withheld');
  return event.previous === undefined ? plain('Changed') : summarize(event.key, event.previous, event.value);
});

/** Who made a change and why, as far as is known. */
export function attributionOf(event: Event): { who: string; why: string } {
  // The mirror is only the messenger.
  const actor = event.cause === 'mirror' || event.cause === 'move' ? 'the cluster' : event.actor;
  const who = event.manager ?? actor ?? (event.cause === 'expiry' ? 'its TTL' : 'an edit outside Annals');
  const inferred = event.inferred && 'deduced afterwards';
  return {
    who,
    why: [event.reason, event.release && `release ${event.release}`, inferred].filter(Boolean).join(' · '),
  };
}
