import { missingNamespaceSentence, unrecordedSentences } from '../../kinds/index.ts';
import { fullNameOf, type Point } from '../../query/index.ts';
import type { UnrecordedOptions } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { note } from '../terminal/output.ts';
import { formatInstant } from '../terminal/time.ts';
import { reportStale, within } from './freshness.ts';
import type { Reader } from './reader.ts';
import type { Subject } from './subject.ts';

/**
 * Says which parts of a subject were not recorded, or may not be seen. If none was recorded for some of the time, `--require-fresh` fails.
 * Call the returned function if the answer is empty. It tells whether that means that there was nothing. `place` is
 * as for `checkFreshness`.
 */
export async function checkCoverage(
  cli: Invocation,
  reader: Reader,
  { selection, kind, named }: Pick<Subject, 'selection' | 'kind' | 'named'>,
  when: Pick<UnrecordedOptions, 'at' | 'since' | 'until'>,
  place?: string,
): Promise<() => Promise<boolean>> {
  // `deploy` alone stands for every kind of workload.
  const isOneKind = kind && (named || kind.kind !== 'Deployment');
  const options = { kind: isOneKind ? fullNameOf(kind) : undefined, signal: cli.signal };
  const { unrecorded: parts, visible } = await reader.coverage(selection, { ...when, ...options });
  const [whole, partial] = [parts.filter((part) => !part.partial), parts.filter((part) => part.partial)];
  if (whole.length > 0) reportStale(cli, within(place, unrecordedSentences(whole, formatInstant).join('\n')));
  for (const sentence of unrecordedSentences(partial, formatInstant)) note(within(place, sentence));
  if (visible)
    note(
      within(place, `You may see only a part of what you asked for. \`${cli.command} status\` shows your permissions.`),
    );
  return async () => {
    if (visible) return false;
    if (named && partial.length > 0) {
      reportStale(cli, 'What you asked for may be among what was not recorded.');
      return false;
    }
    if (whole.length === 0 || (when.since ?? when.until) === undefined) return whole.length === 0;
    // An interval that began too early is still known to be empty from when the recording began.
    return (await reader.coverage(selection, { at: when.until, ...options })).unrecorded.every((part) => part.partial);
  };
}

/** A sentence, with a space before it, that says that the namespace was not there. Empty if it was, or may have been. */
export async function explainNamespace(
  cli: Invocation,
  reader: Reader,
  name: string | undefined,
  at: Point | undefined,
): Promise<string> {
  const missing = name === undefined ? undefined : await reader.missingNamespace(name, { at, signal: cli.signal });
  return missing ? ` ${missingNamespaceSentence(missing, formatInstant)}` : '';
}

/**
 * For an answer with no changes: a sentence, with a space before it, that says that there was nothing to change. Without
 * it, a mistyped name would pass for an object that nobody has touched. Empty if some record was there at `at`.
 */
export async function explainAbsence(
  cli: Invocation,
  reader: Reader,
  { selection, typed }: Pick<Subject, 'selection' | 'typed'>,
  namespace: string | undefined,
  at: Point | undefined,
): Promise<string> {
  const missing = await explainNamespace(cli, reader, namespace, at);
  if (missing || typed === '') return missing;
  const when = at instanceof Date ? { at } : { rev: at };
  const { items, invalid, next } = await reader.list(selection, { ...when, limit: 1, signal: cli.signal });
  if (items.length + invalid.length > 0 || next) return '';
  return ` No record ${at === undefined ? `matches ${typed} now` : `matched ${typed} then`}. Check the name.`;
}
