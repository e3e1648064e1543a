import { AnnalsError } from 'annals';
import { expect } from 'vitest';

/** What `parse` gives, or undefined if it refuses the text as it should. */
export function orRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    expect(error).toBeInstanceOf(AnnalsError);
    expect(error).toMatchObject({ code: 'INVALID' });
    return undefined;
  }
}
