import { KubeApiError } from '../../k8s/index.ts';
import { type FieldPath, type InputProblem, isFields } from '../../text/index.ts';
import type { Target } from './targets.ts';

// When a manifest does not fit its kind, the API server says so only in prose. This module finds the fields meant.

const SCHEMA_FAULT = /^failed to create typed patch object \(.*?\): (?:errors:\n)?/;
/** The type is right, but the value cannot be read as what the field holds. The server does not say which field. */
const VALUE_FAULT = /^failed to convert new object .*? unable to convert unstructured object to .*?Kind=\w+: /;
const QUANTITY = /^\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?\s*$/;
const QUANTITY_FIELD =
  /(?:^|\0)(?:(?:limits|requests|hard|capacity|default|defaultRequest|max|min)\0[^\0]+|sizeLimit)$/;

function indexIn(list: unknown[], selector: string): number {
  if (/^\d+$/.test(selector)) return Number(selector);
  const keys = [...selector.matchAll(/(\w+)=("?)(.*?)\2(?:,|$)/g)];
  // The server fills in defaults, such as a port's protocol, that the manifest may lack.
  const fits = (item: Record<string, unknown>): boolean =>
    keys.every(([, name = '', , text]) => !(name in item) || String(item[name]) === text);
  return list.findIndex((item) => isFields(item) && fits(item));
}

/** The path to a field such as `.spec.containers[name="web"].image`, cut short where `value` lacks a step. */
export function pathOfField(value: unknown, field: string): FieldPath {
  const [bracket = '', inside = ''] = /^\[(.*?)\]/.exec(field) ?? [];
  if (Array.isArray(value) && bracket) {
    const index = indexIn(value, inside);
    return index in value ? [index, ...pathOfField(value[index], field.slice(bracket.length))] : [];
  }
  if (!isFields(value)) return [];
  // A key may itself hold dots.
  const spelled = bracket ? `${inside}${field.slice(bracket.length)}` : field.replace(/^\./, '');
  const [name] = Object.keys(value)
    .filter((key) => spelled.startsWith(key) && /^(?:[.[]|$)/.test(spelled.slice(key.length)))
    .sort((a, b) => b.length - a.length);
  return name === undefined ? [] : [name, ...pathOfField(value[name], spelled.slice(name.length))];
}

function* badQuantities(value: unknown, path: FieldPath = []): Generator<FieldPath> {
  if (typeof value === 'string') {
    if (QUANTITY_FIELD.test(path.join('\0')) && !QUANTITY.test(value)) yield path;
    return;
  }
  const parts = Array.isArray(value) ? value.entries() : Object.entries(isFields(value) ? value : {});
  for (const [step, part] of parts) yield* badQuantities(part, [...path, step]);
}

function valueFaults(object: unknown, fault: string): [FieldPath, string][] {
  const paths = fault.includes('quantit') ? [...badQuantities(object)] : [];
  if (paths.length === 0)
    return [[[], `A value in this object cannot be read: ${fault.replace('error decoding from json: ', '')}.`]];
  return paths.map((path) => [path, 'This is not a quantity. Write it as 500m, 2, 512Mi or 1G.']);
}

function explainFault(fault: string, kind: string): string {
  if (fault === 'field not declared in schema') return `${kind} has no such field. Check its spelling and indentation.`;
  const expected = /^expected (string|numeric|boolean|list|map)/.exec(fault)?.[1];
  if (expected === 'string') return 'This must be text. If it looks like a number or a boolean, put it in quotes.';
  if (expected === 'numeric' || expected === 'boolean') {
    return `This must be a ${expected === 'numeric' ? 'number' : 'boolean'}, without quotes.`;
  }
  return expected ? `This must be a ${expected === 'map' ? 'mapping' : 'list'}.` : `${fault}.`;
}

/** Whether the server refused an object for a field that its kind lacks, or whose value it cannot read. */
export function isSchemaFault(error: unknown): error is KubeApiError {
  return error instanceof KubeApiError && (SCHEMA_FAULT.test(error.message) || VALUE_FAULT.test(error.message));
}

/** Turns the server's error into one problem of the input for each field. */
export function schemaProblems({ source, object, kind }: Target, error: KubeApiError): InputProblem[] {
  if (VALUE_FAULT.test(error.message)) {
    const faults = valueFaults(object, error.message.replace(VALUE_FAULT, ''));
    return faults.flatMap(([path, message]) => source?.problem(path, message) ?? []);
  }
  return error.message
    .replace(SCHEMA_FAULT, '')
    .split('\n')
    .flatMap((line) => {
      const [, field = '', fault = line] = /^\s*(\.\S*): (.*)$/.exec(line) ?? [];
      return source?.problem(pathOfField(object, field), explainFault(fault, kind)) ?? [];
    });
}
