import { formatPath } from '../text/index.ts';
import { isNegated } from './evaluate.ts';
import type { Condition } from './tree.ts';
import { parseConditions } from './where.ts';

/** Says that a condition may not mean what its author thinks. */
interface Hint {
  sentence: string;
  /** The mistake would make the answer empty. If anything matches, the condition was meant as it is written. */
  onlyIfEmpty: boolean;
}

function hintOf(condition: Condition): Hint | undefined {
  const field = formatPath(condition.field.map((step) => (/^\d+$/.test(step) ? Number(step) : step)));
  const negated = isNegated(condition);
  const hint = (sentence: string): Hint => ({ sentence, onlyIfEmpty: !negated });
  if (condition.field.some((step) => step.includes('*'))) {
    return hint(
      `The * in the field ${condition.field.join('.')} is a plain character. A list stands for each of its items by ` +
        'itself, as in spec.containers.image.',
    );
  }
  if (condition.type === 'matches') {
    const { text } = condition;
    if (negated) return undefined;
    if (!/[*?|]/.test(text))
      return hint(`A pattern must match the whole value. To find ${text} anywhere, write *${text}*.`);
    return text.includes('.*')
      ? hint(`In the pattern ${text} the dot is a plain character. A * alone stands for any text.`)
      : undefined;
  }
  if (condition.type !== 'compare' || condition.quoted || !condition.text.includes('*')) return undefined;
  const { operator, text } = condition;
  return hint(
    `With ${operator}, the * in ${text} is a plain character. For a pattern, write ${field}${negated ? '!~' : '=~'}${text}. ` +
      'If you mean the character, put the value in quotes.',
  );
}

/** What to tell someone whose conditions may silently match nothing, or everything, because of a `*`. */
export function hintsAbout(where: readonly string[] = []): Hint[] {
  return parseConditions(where).flatMap((condition) => hintOf(condition) ?? []);
}
