import type { ManagedFieldsEntry, Stored } from '../../k8s/index.ts';
import { isRecord } from '../../k8s/objects.ts';
import { formatStep, parseJson } from '../../text/index.ts';
import { claimOf, setOfManager, STAMP_PREFIX, stampOf } from './attribution.ts';
import type { Member } from './releases.ts';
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
  const children = Object.entries(isRecord(fields) ? fields : {});
  if (children.length === 0) return [path.replace(/^\./, '')];
  return children.flatMap(([step, child]) => leaves(child, path + spell(step)));
}

/** What a manager owns, spelt as in a diff, without any stamp. */
function fieldsOf(entry: ManagedFieldsEntry | undefined): string[] {
  return leaves(entry?.fieldsV1, '').filter((field) => field && !field.includes(STAMP_PREFIX));
}

function contains(outer: string, inner: string): boolean {
  return inner.startsWith(outer) && /^(?:[.[]|$)/.test(inner.slice(outer.length));
}

function isApplier({ operation, manager = '' }: ManagedFieldsEntry): boolean {
  return operation === 'Apply' || CLIENT_SIDE_APPLIERS.has(manager);
}

/** Those who write the object itself, rather than its status or scale, and are not sets. */
function outsiders({ metadata }: Stored): ManagedFieldsEntry[] {
  return (metadata.managedFields ?? []).filter(({ manager, subresource }) => !subresource && !setOfManager(manager));
}

/** Another set that has applied this object too. */
export function otherSetOf(set: string, { metadata }: Stored): string | undefined {
  const sets = (metadata.managedFields ?? []).map(({ manager }) => setOfManager(manager));
  return sets.find((other) => other !== undefined && other !== set);
}

/** The fields that the set gives up in going from `live` to `next`, and that stay because an outsider owns them too. */
export function lingeringFields(set: string, live: Stored, next: Stored): FieldConflict[] {
  const retained = new Set(fieldsOf(claimOf(set, next)));
  const isRetained = (field: string): boolean =>
    retained.has(field) || [...retained].some((inner) => contains(field, inner));
  const dropped = new Set(fieldsOf(claimOf(set, live)).filter((field) => !isRetained(field)));
  if (dropped.size === 0) return [];
  return outsiders(next).flatMap((entry) => {
    const shared = fieldsOf(entry).filter((field) => dropped.has(field));
    const outermost = shared.filter((field) => !shared.some((other) => other !== field && contains(other, field)));
    return outermost.map((field) => ({ field, manager: entry.manager ?? '' }));
  });
}

/** Why a live object is no longer the set's to delete, or nothing if it still is. */
export function whyNotOwned(set: string, member: Member, live: Stored): string | undefined {
  const { uid, ownerReferences = [] } = live.metadata;
  // A member lacks a UID if its apply died before recording one. The claim, which cannot be copied, then decides alone.
  if (member.uid && member.uid !== uid) return 'it is another object of the same name';
  if (!stampOf(set, live)) return member.uid ? 'it was replaced by something else' : 'this set never applied it';

  const ours = fieldsOf(claimOf(set, live));
  const controller = ownerReferences.find(
    (owner) => owner.controller && !ours.some((field) => field.includes(owner.uid)),
  );
  if (controller) return `${controller.kind} ${controller.name} now controls it`;

  // An autoscaler or an injector sets fields beside ours. A tool that has the same fields, or all of them, has adopted it.
  const rival = outsiders(live)
    .filter(isApplier)
    .find((entry) => ours.length === 0 || fieldsOf(entry).some((field) => ours.includes(field)));
  if (rival) return `${JSON.stringify(rival.manager)} also applies it`;
  if (member.uid && !member.adopted) return undefined;

  // The set may have added no more than a label or a key to what is somebody else's.
  const isBeyondOurs = (field: string): boolean =>
    !contains('metadata', field) && !contains('status', field) && !ours.some((own) => contains(field, own));
  const maker = outsiders(live).find((entry) => isApplier(entry) || fieldsOf(entry).some(isBeyondOurs));
  return maker && `this set did not create it, and ${JSON.stringify(maker.manager)} has fields of its own in it`;
}
