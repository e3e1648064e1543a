import type { ManagedFieldsEntry } from '../../../k8s/index.ts';
import { isFields, isSameJson } from '../../../text/index.ts';
import { descend } from '../../apply/field-sets.ts';

/** `all` are the fields of every manager at the same place as `fields`. */
function ownsChange(fields: unknown, all: readonly unknown[], before: unknown, after: unknown): boolean {
  if (after === undefined) return false;
  if (before === undefined) return true;
  if (isSameJson(before, after)) return false;
  const steps = Object.entries(isFields(fields) ? fields : {});
  // A manager without steps owns the whole value, unless it only made the map or list whose parts others have taken.
  if (steps.length === 0) return !all.some((other) => isFields(other) && Object.keys(other).length > 0);
  return steps.some(([step, inner]) => {
    const others = all.map((other) => (isFields(other) ? other[step] : undefined));
    return ownsChange(inner, others, descend(before, step), descend(after, step));
  });
}

function onlyManager(entries: readonly ManagedFieldsEntry[]): string | undefined {
  return entries.every(({ manager }) => manager === entries[0]!.manager) ? entries[0]?.manager : undefined;
}

/** The time of the latest write in an object's `managedFields`. */
export function lastManaged(entries: readonly ManagedFieldsEntry[]): string {
  return entries.reduce((latest, { time = '' }) => (time > latest ? time : latest), '');
}

/**
 * The field manager that made a change, if exactly one fits. A manager owns each field that it sets, so ownership is
 * the best evidence. The entries' times count only if no owned field differs, because they are whole seconds and a
 * write to the `scale` subresource has none.
 */
export function managerOfChange(
  entries: readonly ManagedFieldsEntry[],
  value: unknown,
  previous: { value: unknown; lastManaged?: string } | undefined,
): string | undefined {
  if (!previous) return onlyManager(entries);
  const { lastManaged: since = '' } = previous;
  const all = entries.map(({ fieldsV1 }) => fieldsV1);
  const owners = entries.filter(({ fieldsV1 }) => ownsChange(fieldsV1, all, previous.value, value));
  return onlyManager(owners.length > 0 ? owners : entries.filter(({ time = '' }) => time > since));
}
