import type { ManagedFieldsEntry, Stored } from '../../k8s/index.ts';
import { isRecord } from '../../k8s/objects.ts';
import { claimOf, setOfManager, STAMP_PREFIX, stampOf } from './attribution.ts';
import type { Member } from './releases.ts';

/** Tools that manage whole objects without server-side apply. */
const CLIENT_SIDE_APPLIERS = new Set(['kubectl-client-side-apply', 'helm']);

function leaves(fields: unknown, path = ''): string[] {
  const children = Object.entries(isRecord(fields) ? fields : {});
  return children.length === 0 ? [path] : children.flatMap(([step, child]) => leaves(child, `${path}\n${step}`));
}

function isApplier({ operation, manager = '', subresource }: ManagedFieldsEntry): boolean {
  return !subresource && (operation === 'Apply' || CLIENT_SIDE_APPLIERS.has(manager));
}

/** Another set that has applied this object too. */
export function otherSetOf(set: string, { metadata }: Stored): string | undefined {
  const sets = (metadata.managedFields ?? []).map(({ manager }) => setOfManager(manager));
  return sets.find((other) => other !== undefined && other !== set);
}

/** Why a live object is no longer the set's to delete, or nothing if it still is. */
export function whyNotOwned(set: string, member: Member, live: Stored): string | undefined {
  const { uid, managedFields = [], ownerReferences = [] } = live.metadata;
  // A member lacks a UID if its apply died before recording one. The claim, which cannot be copied, then decides alone.
  if (member.uid && member.uid !== uid) return 'it is another object of the same name';
  if (!stampOf(set, live)) return member.uid ? 'it was replaced by something else' : 'this set never applied it';

  const claim = claimOf(set, live);
  const ours = new Set(leaves(claim?.fieldsV1).filter((field) => !field.includes(`f:${STAMP_PREFIX}`)));
  const controller = ownerReferences.find(
    (owner) => owner.controller && ![...ours].some((field) => field.includes(owner.uid)),
  );
  if (controller) return `${controller.kind} ${controller.name} now controls it`;

  // An autoscaler or an injector sets fields beside ours. A tool that has the same fields, or all of them, has adopted it.
  const rival = managedFields
    .filter((entry) => isApplier(entry) && !setOfManager(entry.manager))
    .find(({ fieldsV1 }) => ours.size === 0 || leaves(fieldsV1).some((field) => ours.has(field)));
  return rival && `${JSON.stringify(rival.manager)} also applies it`;
}
