// YAML has an entry of its own, `yaml/index.ts`, so that a program which needs only JSON loads no parser.
export { copyJson, parseJson, printJson } from './json.ts';
export { compareNumbers, LONGEST_NUMBER, toInteger } from './numbers.ts';
