import { AnnalsError, hasCode } from '../../errors/index.ts';
import { KubeApiError, UnknownResourceError } from '../../k8s/index.ts';
import { formatProblem } from '../../text/index.ts';
import { setOfManager } from './attribution.ts';
import { describeObjectId } from './identity.ts';
import { isSchemaFault, pathOfField, schemaProblems } from './schema-faults.ts';
import type { Target } from './targets.ts';
import type { FieldConflict, ObjectFailure } from './types.ts';

/** The fields for which the server refused an apply, because other managers own them. */
export function conflictsOf(error: unknown): FieldConflict[] {
  const causes = error instanceof KubeApiError ? error.causes : [];
  return causes
    .filter(({ reason }) => reason === 'FieldManagerConflict')
    .map(({ field = '', message = '' }) => ({
      field: field.replace(/^\./, ''),
      manager: /"(.*?)"/.exec(message)?.[1] ?? message,
    }));
}

/** Whether the server refused a write because the object has changed since it was read. */
export function isOutdated(error: unknown): boolean {
  return error instanceof KubeApiError && error.code === 'CONFLICT' && conflictsOf(error).length === 0;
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
  const advice =
    immutableFieldsOf(error).length > 0 ? ' Delete the object and apply again, or give it another name.' : '';
  return refusalOf(error) + advice;
}

/** The fields that the server will not change, if it has no other objection. */
function immutableFieldsOf(error: AnnalsError): string[] {
  const causes = error instanceof KubeApiError ? error.causes : [];
  return causes.every(({ message }) => message?.endsWith('field is immutable'))
    ? causes.map(({ field = '' }) => field)
    : [];
}

/** The server's refusal. For an immutable field it quotes the whole value, which for a Job's template fills the screen. */
export function refusalOf(error: AnnalsError): string {
  const fields = immutableFieldsOf(error);
  return fields.length > 0 ? `${fields.join(' and ')} cannot be changed.` : error.message;
}

/** Returns the error if it belongs in the report. An error that ends the whole run, such as an abort, is thrown. */
export function reportable(error: unknown, signal: AbortSignal | undefined): AnnalsError {
  signal?.throwIfAborted();
  if (!(error instanceof AnnalsError) || hasCode(error as unknown, 'CLOSED')) throw error;
  return error;
}

/** A {@link reportable} error as one object's failure. */
export function failureOf(target: Target, cause: unknown, signal: AbortSignal | undefined): ObjectFailure {
  const error = reportable(cause, signal);
  const { source, object } = target;
  if (source && isSchemaFault(error)) {
    return { code: error.code, message: schemaProblems(target, error).map(formatProblem).join('\n') };
  }
  const conflicts = conflictsOf(error);
  const field = error instanceof KubeApiError ? error.causes[0]?.field : undefined;
  const path = error instanceof UnknownResourceError ? ['apiVersion'] : pathOfField(object, field ?? '');
  const { file, line } = source?.problem(path, '') ?? {};
  const text = conflicts.length > 0 ? explainConflicts(conflicts) : explain(target, error);
  const message = file && line ? formatProblem({ file, line, message: text }) : text;
  return { code: error.code, message, ...(conflicts.length > 0 && { conflicts }) };
}

/** The error for an object that cannot be applied because it is being deleted. */
export function beingDeleted(target: Target): AnnalsError {
  return new AnnalsError('CONFLICT', `${describeObjectId(target)} is being deleted. Apply again when it is gone.`);
}
