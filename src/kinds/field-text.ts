import type { FieldDifference } from '../events/index.ts';
import { printJson } from '../text/index.ts';
import { WITHHELD } from './credentials/placeholders.ts';
import { areTextFiles, changedLines, differingParts, excerpt } from './excerpts.ts';

const VALUE_LENGTH = 60;
const CONTAINER_FIELD = /(?:^|\.)(?:initC|c)ontainers\[name=([^\]]*)]\.(.*)$/;

/** Common words for some fields of a container, each with the pattern of the fields that it stands for. */
const CONTAINER_WORDS: [RegExp, string][] = [
  [/^resources\.(limit|request)s\.(.*)/, '$2 $1'],
  [/^env\[name=(.*)](\.value)?$/, 'env $1'],
];

/**
 * Whether a difference stands for a change to values that the mirror withholds. Its field then names each key that may
 * have changed, and both of its sides read the same.
 */
export function isWithheldChange({ before, after }: FieldDifference): boolean {
  return before === WITHHELD && after === WITHHELD;
}

/** The first line that was removed from a text and the first that was added, and how many more lines changed. */
function firstChangedLines(before: string, after: string): [before: unknown, after: unknown, more: number] {
  const lines = changedLines(before, after);
  const [removed, added] = ['removed', 'added'].map((type) => lines.filter((line) => line.type === type));
  return [removed![0]?.text, added![0]?.text, Math.max(removed!.length, added!.length) - 1];
}

/** Both sides of a difference, as `A → B`, cut down to the part that differs. `show` turns a value into text. */
function describeSides({ before, after }: FieldDifference, show: (value: unknown) => string): string {
  const [old, next, more] = areTextFiles(before, after)
    ? firstChangedLines(before as string, after as string)
    : [before, after, 0];
  const rest = more > 0 ? ` and ${more} more ${more === 1 ? 'line' : 'lines'}` : '';
  if (typeof old === 'string' && typeof next === 'string') {
    return differingParts(old, next, VALUE_LENGTH).map(show).join(' → ') + rest;
  }
  const [oldText, newText] = [old, next].map((value) => (value === undefined ? '(none)' : show(value)));
  return differingParts(oldText!, newText!, VALUE_LENGTH).join(' → ') + rest;
}

/** A changed field in one line, under its full name and with values as JSON, as in `spec.replicas: 1 → 3`. */
export function describeField(difference: FieldDifference): string {
  const { field } = difference;
  if (isWithheldChange(difference)) return `${field} changed (withheld)`;
  return `${field && `${field}: `}${describeSides(difference, (value) => printJson(value))}`;
}

/** A short name for a field, such as `memory limit of api`. */
function shortName(field: string): string {
  const [, container, inner] = CONTAINER_FIELD.exec(field) ?? [];
  if (inner === undefined) return field.replace(/^(spec\.template\.)?(spec|metadata)\./, '') || 'value';
  const [pattern, words] = CONTAINER_WORDS.find(([each]) => each.test(inner)) ?? [];
  return `${pattern ? inner.replace(pattern, words!) : inner} of ${container}`;
}

/** Two images without their repository, if only the tag differs. A registry's port is not a tag. */
function tagsOf(before: unknown, after: unknown): Pick<FieldDifference, 'before' | 'after'> {
  const [old, next] = [before, after].map((image) => /^([^@]*):([^:/@]+)$/.exec(String(image)));
  return old && next && old[1] === next[1] ? { before: old[2], after: next[2] } : { before, after };
}

/** A changed field in few and common words, as in `memory limit of api: 512Mi → 64Mi`. */
export function describeFieldBriefly(difference: FieldDifference): string {
  const { field, before, after } = difference;
  if (isWithheldChange(difference)) return describeField(difference);
  if (field.endsWith('["kubectl.kubernetes.io/restartedAt"]')) return 'rollout restart';
  if (field === 'spec.unschedulable') return after === true ? 'cordoned' : 'uncordoned';
  const name = shortName(field);
  const show = (value: unknown): string => (typeof value === 'string' && value.trim()) || printJson(value);
  if (after === undefined) return `${name} removed`;
  if (before === undefined) return `${name} added: ${excerpt(show(after), VALUE_LENGTH)}`;
  const sides = field.endsWith('.image') ? tagsOf(before, after) : difference;
  return `${name}: ${describeSides({ ...sides, field }, show)}`;
}
