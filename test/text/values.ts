import fc from 'fast-check';
import { toInteger } from '../../src/text/index.ts';

/** Text that some reader of YAML or JSON is likely to take for something else. */
export const awkwardText = fc.oneof(
  fc.constantFrom(
    ...`y N yes No on OFF true Null ~ << = .inf -.INF .NaN 2026_03 0644 0o17 0x_1F 0b1 1e3 1_0e1 1:30 2026-03-01 --- ...
        __proto__ 1234567890123456789 10.0.0.1 1.2.3`.split(/\s+/),
  ),
  fc.string({ unit: fc.constantFrom(...'00179_.+-eExXob:'.split('')), maxLength: 5 }),
  fc.string({
    unit: fc.constantFrom(
      ...'a1 \n\n\n\t\r\\"\'#:-?,[]{}&*!|>%@`/\0\x1B\x7F\x85\x9F\xA0\u2028\u2029\u202E\uFEFF\uFFFE\uFFFF'.split(''),
      '😀',
      '---',
      '  ',
      ':1234567890123456789,',
    ),
    maxLength: 8,
  }),
  fc.string({ unit: fc.constantFrom('a', ' ', '\n', '\n', '\t', '#', '---'), maxLength: 8 }),
  fc.string({ unit: 'binary', maxLength: 4 }),
);

const int64 = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(toInteger);
const number = fc.double({ noNaN: true, noDefaultInfinity: true }).map((each) => each + 0);

/** Any value that Kubernetes can hold, in the form in which Annals hands it out. */
export const awkwardValue = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(awkwardText, awkwardText, int64, number, fc.integer(), fc.boolean()),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(awkwardText, tie('value'), { maxKeys: 4, noNullPrototype: true }),
  ),
})).value;
