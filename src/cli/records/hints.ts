import { hintsAbout } from '../../query/index.ts';
import { warn } from '../terminal/output.ts';

/**
 * Warns of conditions whose `*` may not do what was meant. Call the returned function if the answer is empty, or at
 * once if that cannot be known in time. It gives the warnings that concern only an empty answer.
 */
export function checkConditions(where: readonly string[] | undefined): () => void {
  const hints = hintsAbout(where);
  const give = (wanted: boolean): void => {
    for (const { sentence, onlyIfEmpty } of hints) if (onlyIfEmpty === wanted) warn(sentence);
  };
  give(false);
  return () => give(true);
}
