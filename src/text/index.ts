// YAML, CSV and the decoding of bytes have entries of their own, `yaml/index.ts`, `csv.ts` and `bytes.ts`, so that a
// program which needs only JSON loads no library.
export { editDistance } from './distance.ts';
export { isSameJson } from './equal.ts';
export { fieldAt, type FieldPath, type Fields, formatPath, formatStep, isFields } from './field-path.ts';
export { formatProblem, InputError, type InputProblem } from './input-error.ts';
export { copyJson, parseJson, printJson } from './json.ts';
export { listNames } from './names.ts';
export { compareNumbers, LONGEST_NUMBER, toInteger } from './numbers.ts';
export { patchBetween, type PatchOperation } from './patch.ts';
export { readJson } from './read-json.ts';
export { parseWithIntegers, replaceIntegers } from './schema-integers.ts';
export { formatBytes } from './size.ts';
