import type { ManagedFieldsEntry } from '../../../k8s/index.ts';
import { isRecord } from '../../../k8s/objects.ts';
import { parseJson, printJson } from '../../../text/index.ts';

/** Follows one step of a `fieldsV1` path: `f:NAME` is a field, `k:{…}` a list's item by key, `v:…` one by value. */
function descend(value: unknown, step: string): unknown {
  const argument = step.slice(2);
  if (step.startsWith('f:')) return isRecord(value) ? value[argument] : undefined;
  if (!Array.isArray(value)) return undefined;
  if (step.startsWith('v:')) return value.find((item) => printJson(item) === argument);
  if (!step.startsWith('k:')) return undefined;
  const keys = Object.entries(parseJson(argument) as object);
  return value.find((item) => isRecord(item) && keys.every(([name, key]) => item[name] === key));
}

function ownsChange(fields: unknown, before: unknown, after: unknown): boolean {
  if (after === undefined) return false;
  if (before === undefined) return true;
  const steps = Object.entries(isRecord(fields) ? fields : {});
  if (steps.length === 0) return printJson(before) !== printJson(after);
  return steps.some(([step, inner]) => ownsChange(inner, descend(before, step), descend(after, step)));
}

function onlyManager(entries: readonly ManagedFieldsEntry[]): string | undefined {
  return entries.every(({ manager }) => manager === entries[0]!.manager) ? entries[0]?.manager : undefined;
}

/** The time of the latest write that an object's entries tell of. */
export function lastManaged(entries: readonly ManagedFieldsEntry[]): string {
  return entries.reduce((latest, { time = '' }) => (time > latest ? time : latest), '');
}

/**
 * The field manager behind a change, if exactly one fits. Whoever sets a field comes to own it, which tells more than
 * the entries' times: those are whole seconds, and a scale has none. They decide only where no owned field differs.
 */
export function managerOf(
  entries: readonly ManagedFieldsEntry[],
  value: unknown,
  previous: { value: unknown; lastManaged: string } | undefined,
): string | undefined {
  if (!previous) return onlyManager(entries);
  const owners = entries.filter(({ fieldsV1 }) => ownsChange(fieldsV1, previous.value, value));
  return onlyManager(owners.length > 0 ? owners : entries.filter(({ time = '' }) => time > previous.lastManaged));
}
