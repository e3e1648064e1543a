import { missingNamespace } from '../../insight/namespaces.ts';
import { missingNamespaceSentence, unrecordedSentences } from '../../kinds/index.ts';
import { fullNameOf, type Point } from '../../query/index.ts';
import type { Registry, UnrecordedOptions } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { note } from '../terminal/output.ts';
import { formatInstant } from '../terminal/time.ts';
import { reportStale } from './freshness.ts';
import type { Subject } from './subject.ts';

/**
 * Says which parts of a subject were not recorded. If none of it was for some of the time, `--require-fresh` fails.
 * Call the returned function if the answer is empty. It tells whether that means that there was nothing.
 */
export async function checkCoverage(
  cli: Invocation,
  registry: Registry,
  { selection, kind, named }: Pick<Subject, 'selection' | 'kind' | 'named'>,
  when: Pick<UnrecordedOptions, 'at' | 'since' | 'until'>,
): Promise<() => Promise<boolean>> {
  // `deploy` alone stands for every kind of workload.
  const isOneKind = kind && (named || kind.kind !== 'Deployment');
  const options = { kind: isOneKind ? fullNameOf(kind) : undefined, signal: cli.signal };
  const parts = await registry.unrecorded(selection, { ...when, ...options });
  const [whole, partial] = [parts.filter((part) => !part.partial), parts.filter((part) => part.partial)];
  if (whole.length > 0) reportStale(cli, unrecordedSentences(whole, formatInstant).join('\n'));
  for (const sentence of unrecordedSentences(partial, formatInstant)) note(sentence);
  return async () => {
    if (named && partial.length > 0) {
      reportStale(cli, 'What you asked for may be among what was not recorded.');
      return false;
    }
    if (whole.length === 0 || (when.since ?? when.until) === undefined) return whole.length === 0;
    // An interval that began too early is still known to be empty from when the recording began.
    return (await registry.unrecorded(selection, { at: when.until, ...options })).every((part) => part.partial);
  };
}

/** A sentence, with a space before it, that says that the namespace was not there. Empty if it was, or may have been. */
export async function explainNamespace(
  cli: Invocation,
  registry: Registry,
  name: string | undefined,
  at: Point | undefined,
): Promise<string> {
  const missing = name === undefined ? undefined : await missingNamespace(registry, name, { at, signal: cli.signal });
  return missing ? ` ${missingNamespaceSentence(missing, formatInstant)}` : '';
}
