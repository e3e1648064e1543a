import type { Event, FieldDifference, Gap } from '../events/index.ts';
import { fieldAt, formatPath, isFields, listNames } from '../text/index.ts';
import { cellsOf } from './columns.ts';
import { WITHHELD } from './credentials/placeholders.ts';
import { differences } from './differences.ts';
import { differingParts } from './excerpts.ts';
import { healthOf } from './health.ts';
import { problemsOf } from './problems.ts';
import { conditionAt, conditionsOf, isKubeObject, listAt, textAt } from './values.ts';

/** A change, told in one line. */
export interface ChangeSummary {
  text: string;
  /** An `edit` is a change that someone asked for. Of the others, those that change health or its reason are `notable`. */
  weight: 'edit' | 'notable' | 'routine';
}

/** Annotations that only count or repeat a change. */
const BOOKKEEPING = /^release\.annals\/|\/last-applied-configuration$|^deployment\.kubernetes\.io\/revision$/;
const STATUS_FIELD = /^status($|[.[])/;
/** Records that hold nothing but status. */
const STATUS_RECORD = /^(endpoint|node\/status|ingress\/status)\//;
const MOST_FIELDS_ON_A_LINE = 4;
const CELL_LENGTH = 60;
/** This is more than the clocks of a cluster and a registry should differ by. */
const OLD_AT_CREATION_MS = 300_000;

/** A Kubernetes object without the fields that change along with any other. Any other value is left as it is. */
export function withoutBookkeeping(value: unknown): unknown {
  if (!isKubeObject(value)) return value;
  const { resourceVersion: _v, generation: _g, deletionGracePeriodSeconds: _d, annotations, ...rest } = value.metadata;
  const kept = Object.entries(annotations ?? {}).filter(([name]) => !BOOKKEEPING.test(name));
  return { ...value, metadata: kept.length > 0 ? { ...rest, annotations: Object.fromEntries(kept) } : rest };
}

/** The fields in which two values differ. For a Kubernetes object, bookkeeping is left out and status comes last. */
export function changedFields(before: unknown, after: unknown): FieldDifference[] {
  const all = differences(withoutBookkeeping(before), withoutBookkeeping(after));
  if (!isKubeObject(after)) return all;
  const fields = after.kind === 'Secret' ? withValueChanges(all) : all;
  if (fields.length === 0) return withheldChange(before, after);
  return fields
    .filter((difference) => !isEndOfGrace(difference))
    .sort((a, b) => Number(STATUS_FIELD.test(a.field)) - Number(STATUS_FIELD.test(b.field)));
}

/** The mirror notes in `valueVersions` which of a Secret's withheld values it has seen change. */
function withValueChanges(fields: readonly FieldDifference[]): FieldDifference[] {
  return fields.flatMap((difference) => {
    const field = difference.field.replace(/^valueVersions(?=[.[])/, 'data');
    if (field === difference.field) return [difference];
    const isAddedOrRemoved = fields.some((other) => other.field === field);
    return isAddedOrRemoved ? [] : [{ field, before: WITHHELD, after: WITHHELD }];
  });
}

/**
 * If a Secret has a new version in which nothing differs, then a withheld value has changed while no mirror watched. So
 * the field names every key that it may be.
 */
function withheldChange(before: unknown, after: unknown): FieldDifference[] {
  const [old, next] = [before, after].map((value) => textAt(value, 'metadata.resourceVersion'));
  const data = textAt(after, 'kind') === 'Secret' && old !== next ? fieldAt(after, 'data') : undefined;
  const keys = isFields(data) ? Object.keys(data).filter((key) => data[key] === WITHHELD) : [];
  if (keys.length === 0) return [];
  const field = keys.length === 1 ? formatPath(['data', ...keys]) : `data (one or more of ${listNames(keys)})`;
  return [{ field, before: WITHHELD, after: WITHHELD }];
}

/** Kubernetes brings a terminating pod's deadline forward once its containers have stopped. */
function isEndOfGrace({ field, before, after }: FieldDifference): boolean {
  return field === 'metadata.deletionTimestamp' && before !== undefined && after !== undefined;
}

/** Whether an update changed nothing but an object's status. A field named `status` in a user's value is no status. */
export function isStatusOnly(path: string, before: unknown, after: unknown): boolean {
  if (STATUS_RECORD.test(path)) return true;
  const withoutStatus = (value: unknown): unknown => (isFields(value) ? { ...value, status: null } : value);
  return isKubeObject(after) && changedFields(withoutStatus(before), withoutStatus(after)).length === 0;
}

/** Whether the cluster sets this field by itself, as an object is placed, runs and ends. */
function isSetByCluster(path: string, value: unknown, field: string): boolean {
  if (STATUS_RECORD.test(path)) return true;
  const isPlacement = field === 'spec.nodeName' && path.startsWith('pod/');
  return isKubeObject(value) && (STATUS_FIELD.test(field) || field === 'metadata.deletionTimestamp' || isPlacement);
}

/** The changed fields that someone asked for, without those that the cluster set by itself. */
export function editedFields(path: string, before: unknown, after: unknown): FieldDifference[] {
  return changedFields(before, after).filter(({ field }) => !isSetByCluster(path, after, field));
}

/** Lists the first few fields in the words that `describe` gives them, and counts the rest. */
export function listFields(fields: readonly FieldDifference[], describe: (field: FieldDifference) => string): string {
  const rest = fields.length - MOST_FIELDS_ON_A_LINE;
  const shown = fields.slice(0, MOST_FIELDS_ON_A_LINE).map(describe);
  return [...shown, ...(rest > 0 ? [`and ${rest} more`] : [])].join(', ') || 'no field changed';
}

/**
 * Tells an update in one line. Edits are told field by field, through `describe`. What the cluster set by itself is
 * told as changed cells, which read better than the many fields behind them.
 */
export function summarizeUpdate(
  path: string,
  before: unknown,
  after: unknown,
  describe: (field: FieldDifference) => string,
): ChangeSummary {
  const fields = changedFields(before, after);
  const edits = fields.filter(({ field }) => !isSetByCluster(path, after, field));
  const [was, is] = [healthOf(path, before), healthOf(path, after)];
  const isSameHealth = was.label === is.label && was.level === is.level;
  const [oldProblems, newProblems] = [before, after].map((value) =>
    problemsOf(path, value).map(({ reason }) => reason),
  );
  const reasons = newProblems!.filter((reason) => !is.label.includes(reason));
  const [oldStatus, newStatus] = [{ STATUS: was.label }, { STATUS: is.label }];
  const because = reasons.length > 0 ? ` (${reasons.join(', ')})` : '';
  const status = changedCells(oldStatus, newStatus).map((cell) => cell + because);
  if (edits.length > 0) {
    const told = edits.length < fields.length ? status : [];
    return { text: [listFields(edits, describe), ...told].join(', '), weight: 'edit' };
  }
  const otherCells = (value: unknown): Record<string, string> => {
    const { STATUS: _status, HEALTH: _sameAsStatus, CONDITIONS: _conditions, ...others } = cellsOf(path, value) ?? {};
    return others;
  };
  const [oldCells, newCells] = [otherCells(before), otherCells(after)];
  const conditions = changedConditions(before, after);
  const isNewProblem = reasons.some((reason) => !oldProblems!.includes(reason));
  const hasRestarted = Number(newCells.RESTARTS) > Number(oldCells.RESTARTS);
  const cells = changedCells(oldCells, newCells);
  // The status comes first, because it tells the most and a long line is cut off at its end.
  const lead = isSameHealth ? (isNewProblem && conditions.length === 0 ? reasons : conditions) : status;
  const told = [...lead, ...cells, ...(hasRestarted && !because ? lastExitOf(after) : [])];
  const isNotable = !isSameHealth || isNewProblem || hasRestarted || conditions.length > 0;
  return { text: told.join(', ') || listFields(fields, describe), weight: isNotable ? 'notable' : 'routine' };
}

/** The conditions whose status or reason changed. A condition that only appears, with no reason, says nothing new. */
function changedConditions(before: unknown, after: unknown): string[] {
  return conditionsOf(after).flatMap((condition) => {
    const type = textAt(condition, 'type');
    const stateIn = (value: unknown): string =>
      [conditionAt(value, type), conditionAt(value, type, 'reason')].filter(Boolean).join(': ');
    const [old, next] = [stateIn(before), stateIn(after)];
    return old === next || (!old && !textAt(condition, 'reason')) ? [] : [`${type} ${old || '-'} → ${next}`];
  });
}

/** How a pod's containers last ended. A container that is restarted at once shows its failure nowhere else. */
function lastExitOf(pod: unknown): string[] {
  const reasons = listAt(pod, 'status.containerStatuses').map((each) => textAt(each, 'lastState.terminated.reason'));
  return reasons.some(Boolean) ? [`last ended as ${listNames(reasons.filter(Boolean))}`] : [];
}

function changedCells(before: Record<string, string>, after: Record<string, string>): string[] {
  return Object.keys(after)
    .filter((heading) => before[heading] !== after[heading])
    .map((heading) => {
      const sides = differingParts(before[heading] || '-', after[heading] || '-', CELL_LENGTH);
      return `${heading.toLowerCase()} ${sides.join(' → ')}`;
    });
}

/** Whether an update may be folded away: it changed only status, and neither health nor the reason of a condition. */
export function isRoutine(path: string, before: unknown, after: unknown): boolean {
  return isStatusOnly(path, before, after) && summarizeUpdate(path, before, after, () => '').weight === 'routine';
}

/** Whether a `create` only marks when the mirror found an object that was there already. */
export function isFirstSeen({ type, firstSeen, cause, rev, createRev, inferred, time, value }: Event): boolean {
  if (type !== 'create' || cause !== 'mirror' || rev !== createRev) return false;
  // Release 0.1.0 did not mark such events, but the object's own age gives them away.
  const age = Date.parse(time) - Date.parse(textAt(value, 'metadata.creationTimestamp'));
  return firstSeen === true || (!inferred && age > OLD_AT_CREATION_MS);
}

/** A gap as a sentence. `formatStart` is for the first of two times, which need not repeat the zone. */
export function gapSentence(gap: Gap, format: (time: string) => string, formatStart = format): string {
  const { paths, from, to, reason, trimmed } = gap;
  if (trimmed) return `Earlier changes, up to ${format(to!)}, are past retention.`;
  const subject = paths.length > 0 ? ` to ${listNames(paths.map((path) => path || 'any record'))}` : '';
  const interval = to ? `from ${formatStart(from)} to ${format(to)}` : `since ${format(from)}`;
  return `Changes${subject} ${interval} may be missing: ${reason}.`;
}
