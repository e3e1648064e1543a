import type { ObjectChange, Suspect, Why } from '../../insight/index.ts';
import {
  creditOf,
  describeBlindSpot,
  describeObject,
  headlineOf,
  isUnwell,
  timingOf,
  verdictOf,
} from '../../kinds/index.ts';
import { print } from '../terminal/output.ts';
import { paint, type Style } from '../terminal/paint.ts';
import { clip, safe } from '../terminal/text.ts';
import { formatInstant, formatTime } from '../terminal/time.ts';

const LIKELIHOODS: Record<Suspect['likelihood'], Style> = { likely: 'red', possible: 'yellow', unlikely: 'dim' };
const MESSAGE_LENGTH = 200;

/** Prints an answer of `why` for a person to read from top to bottom. */
export function printWhy(why: Why): void {
  const today = formatTime(why.at).slice(0, 11);
  /** The headline gives the date and the zone. Other times repeat the date only if it is another day. */
  const brief = (time: string): string =>
    formatTime(time).startsWith(today) ? formatTime(time).slice(11) : formatTime(time);
  const section = (heading: string, lines: readonly string[]): void => {
    if (lines.length > 0) print(`\n${paint('bold', heading)}`);
    for (const line of lines) print(`  ${safe(line)}`);
  };

  print(paint(isUnwell(why.health.level) ? 'red' : undefined, paint('bold', safe(headlineOf(why, formatInstant)))));
  section('Unwell', why.unwell?.map(({ object, health }) => `${describeObject(object)}: ${health.label}`) ?? []);
  section(
    'Symptoms',
    why.symptoms.map(
      ({ time, summary, message }) => `${brief(time)}  ${summary}${message && `. ${clip(message, MESSAGE_LENGTH)}`}`,
    ),
  );
  print(`\n${paint('bold', safe(verdictOf(why, brief)))}`);
  for (const [index, suspect] of why.suspects.entries()) {
    const { likelihood, reasons, undo } = suspect;
    const when = [brief(suspect.time), timingOf(suspect, why), creditOf(suspect)].filter(Boolean).join(', ');
    print(`\n  ${index + 1}. ${paint(LIKELIHOODS[likelihood], `[${likelihood}]`)} ${safe(describe(suspect))}`);
    print(`     At ${safe(when)}.`);
    if (reasons.length > 0) print(`     ${paint('dim', safe(reasons.join(' ')))}`);
    if (undo && !why.recovered && (index === 0 ? likelihood !== 'unlikely' : likelihood === 'likely')) {
      print(`     To put it back as it was before this change:\n       ${paint('cyan', safe(undo))}`);
    }
    if (
      !undo &&
      !why.recovered &&
      likelihood === 'likely' &&
      suspect.object.kind === 'Secret' &&
      suspect.type !== 'create'
    ) {
      print('     Unless its values were stored encrypted, it can be put back only from its source.');
    }
  }
  section(
    'Changed afterwards',
    why.later.map((change) => `${brief(change.time)}  ${describe(change)}, ${creditOf(change)}`),
  );
  section(
    'Not known',
    why.gaps.map((gap) => describeBlindSpot(gap, brief)),
  );
}

function describe({ object, summary }: ObjectChange): string {
  return `${describeObject(object)}: ${summary}`;
}
