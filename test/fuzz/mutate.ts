import fc from 'fast-check';

/** One input in twenty is long. The longest shows time that grows with the square of the input. */
const length = fc.constantFrom(990, 2000, 4000, 16_000, 2 ** 19);
/** fast-check favours small numbers, and every place in an input should be as likely as the next. */
const place = fc.noBias(fc.nat());

const repeated = (piece: string, size: number): string => piece.repeat(Math.ceil(size / piece.length));

/** Mostly the first, and one time in twenty the second. */
export function mostly<T>(usual: fc.Arbitrary<T>, rare: fc.Arbitrary<T>): fc.Arbitrary<T> {
  return fc.oneof({ arbitrary: usual, weight: 19 }, { arbitrary: rare, weight: 1 });
}

function spliced(text: string, where: number, cut: number, added: string): string {
  const at = where % (text.length + 1);
  return text.slice(0, at) + added + text.slice(at + cut);
}

/** Texts made of a grammar's `signs`, arbitrary texts, and `valid` texts with a few edits or with a long repetition. */
export function texts(valid: fc.Arbitrary<string>, signs: string[]): fc.Arbitrary<string> {
  const sign = fc.constantFrom(...signs, ' ', '\n', '\0', 'é', '\ud800', '__proto__');
  const edits = fc.array(fc.tuple(place, fc.nat(3), fc.option(sign, { nil: '' })), { maxLength: 3 });
  const edited = fc.tuple(valid, edits).map(([text, all]) => all.reduce((now, edit) => spliced(now, ...edit), text));
  const piece = fc.string({ unit: sign, minLength: 1, maxLength: 2 });
  const long = fc
    .tuple(valid, place, fc.constantFrom(0, Infinity), piece, length)
    .map(([text, where, cut, added, size]) => spliced(text, where, cut, repeated(added, size)));
  return mostly(fc.oneof(edited, edited, fc.string({ unit: sign }), fc.string({ unit: 'binary' })), long);
}

/** Values that break code which trusts a field's type or range. */
const AWKWARD = [
  ['null', 'true', '0', '-1', '0.5', '1e999', '4294967296', '9007199254740993', '""', '"1"', '"\\ud800"', '"../a"'],
  ['[]', '[null]', '[[]]', '{}', '{"toString":1}', '[{"toString":1}]', '{"length":1e9}', '{"__proto__":null}'],
  ['"-271821-04-20T00:00:00Z"', '"+275760-09-13T00:00:00Z"', '"{"', '"{}"'],
].flat();

const longJson = length.chain((size) =>
  fc.constantFrom(
    `${repeated('[', size / 2)}${repeated(']', size / 2)}`,
    `${'{"a":'.repeat(size / 6)}1${'}'.repeat(size / 6)}`,
    `[${repeated('0,', size)}0]`,
    `[${repeated('{},', size)}{}]`,
    repeated('9', size),
    ...['a', ' ', '\\\\', 'a/'].map((piece) => `"${repeated(piece, size)}"`),
  ),
);

const HOLE = '"a hole in the JSON"';

/** A value's JSON with one of its parts replaced by other JSON, or else left out. */
function withPart(value: unknown, where: number, json: string | undefined): string {
  let count = 0;
  JSON.stringify(value, (_, part: unknown) => (count++, part));
  let left = where % count;
  const text = JSON.stringify(value, (_, part: unknown) => (left-- === 0 ? json && JSON.parse(HOLE) : part)) ?? 'null';
  return text.replace(HOLE, () => json!);
}

/** Well-formed JSON that differs from a valid value in one part, which may be long or deeply nested. */
export function alteredJson(valid: fc.Arbitrary<unknown>): fc.Arbitrary<string> {
  const awkward = fc.constantFrom(...AWKWARD, undefined);
  const part = mostly(fc.oneof(awkward, awkward, fc.json({ maxDepth: 2 })), longJson);
  return fc.tuple(valid, place, part).map((given) => withPart(...given));
}

const JSON_SIGNS = [
  '{',
  '}',
  '[',
  ']',
  '"',
  '\\',
  ',',
  ':',
  '{"a":',
  '{}',
  '1',
  '-',
  'e',
  '.',
  '\r',
  '9007199254740993',
];

/** JSON with one wrong part, and text that is no longer JSON. */
export function jsonTexts(valid: fc.Arbitrary<unknown>): fc.Arbitrary<string> {
  const printed = valid.map((value) => JSON.stringify(value));
  return fc.oneof(alteredJson(valid), alteredJson(valid), texts(printed, JSON_SIGNS));
}

/** The bytes with one bit flipped, with their end cut off, or with other bytes put in. */
export function damaged(valid: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer> {
  return fc.tuple(valid, fc.nat(2), place, fc.uint8Array()).map(([bytes, kind, where, added]) => {
    const at = where % (bytes.length || 1);
    const rest = [
      [Buffer.of(bytes[at]! ^ (1 << (where % 8))), bytes.subarray(at + 1)],
      [],
      [added, bytes.subarray(at)],
    ];
    return Buffer.concat([bytes.subarray(0, at), ...rest[kind]!]);
  });
}

/** Counts that are very large or negative in one encoding or another, and Thrift's start of a list of 30 million. */
const AWKWARD_BYTES = [
  '00',
  '01',
  '7f',
  'ff',
  'ffffff7f',
  'ffffffff',
  'feffffff07',
  'ffffffff0f',
  '8087a70e',
  '19f98087a70e',
];

/** The bytes with a few of them replaced, so that all the others keep their places. */
export function overwritten(valid: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer> {
  const awkward = fc.constantFrom(...AWKWARD_BYTES).map((hex) => Buffer.from(hex, 'hex'));
  const edit = fc.tuple(place, fc.oneof(awkward, fc.uint8Array({ minLength: 1, maxLength: 2 })));
  return fc.tuple(valid, fc.array(edit, { minLength: 1, maxLength: 2 })).map(([bytes, edits]) => {
    const copy = Buffer.from(bytes);
    for (const [where, others] of edits) Buffer.from(others).copy(copy, where % (copy.length || 1));
    return copy;
  });
}
