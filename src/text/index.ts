// YAML has an entry of its own, `yaml/index.ts`, so that a program which needs only JSON loads no parser.
export { copyJson, parseJson, printJson } from './json.ts';
export { compareNumbers, toInteger } from './numbers.ts';
