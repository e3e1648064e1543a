import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatCursor, parseCursor } from '../../src/store/core/cursor.ts';
import { orRefused } from '../query/support.ts';

const RUNS = { seed: 31, numRuns: 2000 };

describe('cursors', () => {
  test('come back as they were written, in characters that need no quoting', () => {
    const position = fc.record({ rev: fc.nat(), batch: fc.stringMatching(/^[\w-]{0,30}$/) });
    const bytes = fc.uint8Array({ maxLength: 2049, size: 'max' }).map((array) => Buffer.from(array).toString('latin1'));
    const place = fc.oneof(fc.constant({}), fc.record({ inside: bytes }), fc.record({ listed: bytes }));
    const property = fc.property(position, place, (at, within) => {
      const text = formatCursor({ ...at, ...within });
      expect(text).toMatch(/^\d[\w.-]*$/);
      expect(parseCursor(text)).toEqual({ ...at, ...within });
    });
    fc.assert(property, { ...RUNS, numRuns: 300 });
  });

  test('that are not text, or not whole, are refused', () => {
    for (const other of [5, null, {}, '', 'NaN.']) expect(orRefused(() => parseCursor(other as never))).toBeUndefined();
  });
});
