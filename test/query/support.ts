import { AnnalsError } from 'annals';
import fc from 'fast-check';
import { expect } from 'vitest';

/** Texts made of these pieces, and arbitrary texts. */
export const soup = (...pieces: string[]) =>
  fc.oneof(
    fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((chosen) => chosen.join('')),
    fc.string({ unit: 'binary' }),
  );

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
