import type { Event, FieldDifference, ObjectChange, Relation } from '../../events/index.ts';
import { differingParts } from '../../kinds/excerpts.ts';
import {
  authorOf,
  describeFieldBriefly,
  editedFields,
  isFirstSeen,
  listFields,
  objectNameOf,
  problemsOf,
  summarizeUpdate,
  textAt,
  WITHHELD,
  withheldFields,
} from '../../kinds/index.ts';
import { printJson } from '../../text/index.ts';
import { pairWithoutCredentials } from '../credentials.ts';

/** A change, with what else the ranking needs to know of it. */
export interface Edit {
  change: ObjectChange;
  /** The path of the version before, if that version can be sent to a cluster again. */
  restorable: string | undefined;
}

type Content = Pick<ObjectChange, 'type' | 'summary' | 'changes' | 'omittedChanges' | 'withheld'>;

const MOST_FIELDS = 20;
const VALUE_LENGTH = 500;

function isMetadata({ field }: FieldDifference): boolean {
  return /(^|\.)metadata\./.test(field);
}

/** A field whose long sides are cut down to the part that differs. A long list or object becomes its JSON text. */
function shortened(difference: FieldDifference): FieldDifference {
  const { field, before, after } = difference;
  const [old = '', next = ''] = [before, after].map((side) => (typeof side === 'string' ? side : printJson(side)));
  if (Math.max(old.length, next.length) <= VALUE_LENGTH) return difference;
  const parts = differingParts(old, next, VALUE_LENGTH);
  return { field, ...(before !== undefined && { before: parts[0] }), ...(after !== undefined && { after: parts[1] }) };
}

/** A field of a Secret, without its values. Even an annotation may hold a copy of those. */
function withoutValues({ field, before, after }: FieldDifference): FieldDifference {
  return { field, ...(before !== undefined && { before: WITHHELD }), ...(after !== undefined && { after: WITHHELD }) };
}

function updateOf({ key, previous, value, encrypted }: Event, maySeeSecrets: boolean): Content | undefined {
  if (previous === undefined) return { type: 'update', summary: 'changed, but the values cannot be read', changes: [] };
  if (editedFields(key, previous, value).length === 0) return undefined;
  const isSecret = encrypted || key.startsWith('secret/');
  if (isSecret && !maySeeSecrets) return { type: 'update', summary: 'changed (withheld)', changes: [], withheld: true };
  const fields = isSecret
    ? editedFields(key, previous, value).map(withoutValues)
    : editedFields(key, ...pairWithoutCredentials(key, previous, value));
  // Labels and annotations come last, because they seldom matter and the list may be cut short.
  fields.sort((a, b) => Number(isMetadata(a)) - Number(isMetadata(b)));
  return {
    type: 'update',
    summary: listFields(fields, describeFieldBriefly),
    changes: fields.slice(0, MOST_FIELDS).map(shortened),
    ...(fields.length > MOST_FIELDS && { omittedChanges: fields.length - MOST_FIELDS }),
  };
}

/** Nobody asks for a node to fail, but that is a change all the same to the pods on it. */
function nodeFailureOf({ key, previous, value }: Event): Content | undefined {
  if (previous === undefined || problemsOf(key, value).length <= problemsOf(key, previous).length) return undefined;
  return { type: 'update', summary: summarizeUpdate(key, previous, value, describeFieldBriefly).text, changes: [] };
}

function contentOf(event: Event, maySeeSecrets: boolean): Content | undefined {
  const { type, key, previous, value } = event;
  if (key.startsWith('node/status/')) return nodeFailureOf(event);
  if (key.startsWith('endpoint/')) return undefined;
  if (type === 'create')
    return isFirstSeen(event) || event.movedFrom ? undefined : { type, summary: 'created', changes: [] };
  const [wasStopping, isStopping] = [previous, value].map((each) => textAt(each, 'metadata.deletionTimestamp') !== '');
  if (wasStopping) return undefined;
  if (type === 'delete' || isStopping) return { type: 'delete', summary: 'deleted', changes: [] };
  return updateOf(event, maySeeSecrets);
}

/** The change that an event stands for, without credentials. Undefined if it changed only status or bookkeeping. */
export function editOf(event: Event, relation: Relation, maySeeSecrets: boolean): Edit | undefined {
  const content = contentOf(event, maySeeSecrets);
  if (!content) return undefined;
  const { key, rev, time, user, causedBy, manager, release, interval, previous, encrypted, movedFrom } = event;
  const known = Object.entries({ author: authorOf(event), user, causedBy, manager, release, interval });
  const provenance = Object.fromEntries(known.filter(([, fact]) => fact !== undefined));
  const isWhole = key.startsWith('secret/') ? encrypted && maySeeSecrets : withheldFields(previous).length === 0;
  return {
    change: { key, rev, time, object: objectNameOf(key), relation, ...content, ...provenance },
    restorable: previous !== undefined && isWhole ? (movedFrom ?? key) : undefined,
  };
}
