import type { ManagedFieldsEntry, Stored } from '../../k8s/index.ts';
import { formatStep, isFields, parseJson } from '../../text/index.ts';
import { ownedFieldsOf, releaseStampOf, setOfManager, STAMP_PREFIX } from './attribution.ts';
import type { SetMember } from './releases.ts';
import type { FieldConflict } from './types.ts';

/** Tools that manage whole objects without server-side apply. */
const CLIENT_SIDE_APPLIERS = new Set(['kubectl-client-side-apply', 'helm']);

/** A step of `fieldsV1`: `f:` and a field's name, `k:` and an item's keys, `v:` and an item, or `.` for the whole. */
function spell(step: string): string {
  const text = step.slice(2);
  if (step.startsWith('f:')) return formatStep(text);
  if (!step.startsWith('k:')) return text && `[${text}]`;
  const keys = Object.entries(parseJson(text) as Record<string, string | number | bigint>);
  return `[${keys.map(([name, value]) => `${name}=${value}`).join(',')}]`;
}

function leaves(fields: unknown, path: string): string[] {
  const children = Object.entries(isFields(fields) ? fields : {});
  if (children.length === 0) return [path.replace(/^\./, '')];
  return children.flatMap(([step, child]) => leaves(child, path + spell(step)));
}

/** The fields that a manager owns, written as in a diff. Stamps are left out. */
function fieldsOf(entry: ManagedFieldsEntry | undefined): string[] {
  return leaves(entry?.fieldsV1, '').filter((field) => field && !field.includes(STAMP_PREFIX));
}

function contains(outer: string, inner: string): boolean {
  return inner.startsWith(outer) && /^(?:[.[]|$)/.test(inner.slice(outer.length));
}

function isApplier({ operation, manager = '' }: ManagedFieldsEntry): boolean {
  return operation === 'Apply' || CLIENT_SIDE_APPLIERS.has(manager);
}

/** The managers, other than sets, that write the object itself rather than its status or scale. */
function outsiders({ metadata }: Stored): ManagedFieldsEntry[] {
  return (metadata.managedFields ?? []).filter(({ manager, subresource }) => !subresource && !setOfManager(manager));
}

/** Another set that has applied this object too. */
export function otherSetOf(set: string, { metadata }: Stored): string | undefined {
  const sets = (metadata.managedFields ?? []).map(({ manager }) => setOfManager(manager));
  return sets.find((other) => other !== undefined && other !== set);
}

/** The fields that the set gives up between `live` and `next`, but that stay because another manager owns them. */
export function lingeringFields(set: string, live: Stored, next: Stored): FieldConflict[] {
  const retained = new Set(fieldsOf(ownedFieldsOf(set, next)));
  const isRetained = (field: string): boolean =>
    retained.has(field) || [...retained].some((inner) => contains(field, inner));
  const dropped = new Set(fieldsOf(ownedFieldsOf(set, live)).filter((field) => !isRetained(field)));
  if (dropped.size === 0) return [];
  return outsiders(next).flatMap((entry) => {
    const shared = fieldsOf(entry).filter((field) => dropped.has(field));
    const outermost = shared.filter((field) => !shared.some((other) => other !== field && contains(other, field)));
    return outermost.map((field) => ({ field, manager: entry.manager ?? '' }));
  });
}

/** Why the set may no longer delete a live object, or undefined if it may. */
export function whyNotOwned(set: string, member: SetMember, live: Stored): string | undefined {
  const { uid, ownerReferences = [] } = live.metadata;
  // A member has no UID if its apply died before recording one. Ownership of the stamp then decides alone.
  if (member.uid && member.uid !== uid) return 'it is another object of the same name';
  if (!releaseStampOf(set, live)) return member.uid ? 'it was replaced by something else' : 'this set never applied it';

  const ours = fieldsOf(ownedFieldsOf(set, live));
  const controller = ownerReferences.find(
    (owner) => owner.controller && !ours.some((field) => field.includes(owner.uid)),
  );
  if (controller) return `${controller.kind} ${controller.name} now controls it`;

  // An autoscaler or injector only adds fields. A tool that applies our fields, or has taken them all, owns the object.
  const rival = outsiders(live)
    .filter(isApplier)
    .find((entry) => ours.length === 0 || fieldsOf(entry).some((field) => ours.includes(field)));
  if (rival) return `${JSON.stringify(rival.manager)} also applies it`;
  if (member.uid && !member.adopted) return undefined;

  // The object existed before the set applied it, so the set may only have added a label to someone else's object.
  const isBeyondOurs = (field: string): boolean =>
    !contains('metadata', field) && !contains('status', field) && !ours.some((own) => contains(field, own));
  const maker = outsiders(live).find((entry) => isApplier(entry) || fieldsOf(entry).some(isBeyondOurs));
  return maker && `this set did not create it, and ${JSON.stringify(maker.manager)} has fields of its own in it`;
}
