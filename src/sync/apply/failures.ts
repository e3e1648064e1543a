import { AnnalsError, hasCode } from '../../errors/index.ts';
import { KubeApiError, UnknownResourceError } from '../../k8s/index.ts';
import { isRecord } from '../../k8s/objects.ts';
import type { FieldPath } from '../manifests/field-path.ts';
import { formatProblem, type InputProblem } from '../manifests/input-error.ts';
import { setOfManager } from './attribution.ts';
import { describe } from './identity.ts';
import type { Target } from './targets.ts';
import type { FieldConflict, ObjectFailure } from './types.ts';

const SCHEMA_FAULT = /^failed to create typed patch object \(.*?\): (?:errors:\n)?/;

function indexIn(list: unknown[], selector: string): number {
  if (/^\d+$/.test(selector)) return Number(selector);
  const keys = [...selector.matchAll(/(\w+)=("?)(.*?)\2(?:,|$)/g)];
  // The server fills in defaults, such as a port's protocol, that the manifest may lack.
  const fits = (item: Record<string, unknown>): boolean =>
    keys.every(([, name = '', , text]) => !(name in item) || String(item[name]) === text);
  return list.findIndex((item) => isRecord(item) && fits(item));
}

/** Follows a field as the server spells it, such as `.spec.containers[name="web"].image`, as far as `value` has it. */
function follow(value: unknown, field: string): FieldPath {
  const [bracket = '', inside = ''] = /^\[(.*?)\]/.exec(field) ?? [];
  if (Array.isArray(value) && bracket) {
    const index = indexIn(value, inside);
    return index in value ? [index, ...follow(value[index], field.slice(bracket.length))] : [];
  }
  if (!isRecord(value)) return [];
  // A key may itself hold dots.
  const spelled = bracket ? `${inside}${field.slice(bracket.length)}` : field.replace(/^\./, '');
  const [name] = Object.keys(value)
    .filter((key) => spelled.startsWith(key) && /^(?:[.[]|$)/.test(spelled.slice(key.length)))
    .sort((a, b) => b.length - a.length);
  return name === undefined ? [] : [name, ...follow(value[name], spelled.slice(name.length))];
}

function plainly(fault: string, kind: string): string {
  if (fault === 'field not declared in schema') return `${kind} has no such field. Check its spelling and indentation.`;
  const expected = /^expected (string|numeric|boolean|list|map)/.exec(fault)?.[1];
  if (expected === 'string') return 'This must be text. If it looks like a number or a boolean, put it in quotes.';
  if (expected === 'numeric' || expected === 'boolean') {
    return `This must be a ${expected === 'numeric' ? 'number' : 'boolean'}, without quotes.`;
  }
  return expected ? `This must be a ${expected === 'map' ? 'mapping' : 'list'}.` : `${fault}.`;
}

/** Whether the server refused an object for a field that its kind lacks, or that has another type. */
export function isSchemaFault(error: unknown): error is KubeApiError {
  return error instanceof KubeApiError && SCHEMA_FAULT.test(error.message);
}

/** A schema fault, field by field, as faults of the input. */
export function schemaProblems({ source, object, kind }: Target, error: KubeApiError): InputProblem[] {
  return error.message
    .replace(SCHEMA_FAULT, '')
    .split('\n')
    .flatMap((line) => {
      const [, field = '', fault = line] = /^\s*(\.\S*): (.*)$/.exec(line) ?? [];
      return source?.problem(follow(object, field), plainly(fault, kind)) ?? [];
    });
}

/** The contested fields of a refused apply. */
function conflictsOf(error: unknown): FieldConflict[] {
  const causes = error instanceof KubeApiError ? error.causes : [];
  return causes
    .filter(({ reason }) => reason === 'FieldManagerConflict')
    .map(({ field = '', message = '' }) => ({
      field: field.replace(/^\./, ''),
      manager: /"(.*?)"/.exec(message)?.[1] ?? message,
    }));
}

function explainConflicts(conflicts: FieldConflict[]): string {
  const owned = conflicts.map(({ field, manager }) => {
    const set = setOfManager(manager);
    return `${field} is owned by ${set ? `the set ${set}` : JSON.stringify(manager)}`;
  });
  return `${owned.join('; ')}. Drop such a field from the manifest to leave it so, or take it with --force-conflicts.`;
}

/** Whether the server refused an object because its namespace is not there. */
export function lacksNamespace(error: unknown): boolean {
  return error instanceof KubeApiError && error.code === 'NOT_FOUND' && error.details?.kind === 'namespaces';
}

/** The server's refusal, reworded where it leaves the user without a next step. */
function explain({ namespace }: Target, error: AnnalsError): string {
  if (lacksNamespace(error)) return `There is no namespace ${namespace}. Create it, or add a Namespace to the set.`;
  // The server quotes the whole value, which for a Job's template fills the screen.
  const causes = error instanceof KubeApiError ? error.causes : [];
  if (causes.length === 0 || !causes.every(({ message }) => message?.endsWith('field is immutable'))) {
    return error.message;
  }
  const fields = causes.map(({ field }) => field).join(' and ');
  return `${fields} cannot be changed. Delete the object and apply again, or give it another name.`;
}

/** Reports an error as one object's failure. What is no fault of one object, such as an abort, is thrown on. */
export function failureOf(target: Target, error: unknown, signal: AbortSignal | undefined): ObjectFailure {
  signal?.throwIfAborted();
  if (!(error instanceof AnnalsError) || hasCode(error as unknown, 'CLOSED')) throw error;
  const { source, object } = target;
  if (source && isSchemaFault(error)) {
    return { code: error.code, message: schemaProblems(target, error).map(formatProblem).join('\n') };
  }
  const conflicts = conflictsOf(error);
  const field = error instanceof KubeApiError ? error.causes[0]?.field : undefined;
  const path = error instanceof UnknownResourceError ? ['apiVersion'] : follow(object, field ?? '');
  const { file, line } = source?.problem(path, '') ?? {};
  const text = conflicts.length > 0 ? explainConflicts(conflicts) : explain(target, error);
  const message = file && line ? formatProblem({ file, line, message: text }) : text;
  return { code: error.code, message, ...(conflicts.length > 0 && { conflicts }) };
}

/** The object cannot be configured, because it is on its way out. */
export function beingDeleted(target: Target): AnnalsError {
  return new AnnalsError('CONFLICT', `${describe(target)} is being deleted. Apply again when it is gone.`);
}
