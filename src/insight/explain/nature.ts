import type { FieldDifference, ObjectChange } from '../../events/index.ts';
import { parseQuantity } from '../../query/quantity.ts';
import { NO_ENDPOINTS } from '../read/facts.ts';

// What a change is like, judged by the change alone.

const RESTART = /\["kubectl\.kubernetes\.io\/restartedAt"]$/;
const POD_TEMPLATE = /^spec\.(jobTemplate\.spec\.)?template\./;
/** Fields that allow less when they are lowered. */
const ALLOWANCE = /\.limits[.[]|^spec\.(hard[.[]|replicas$|maxReplicas$)/;
/** Fields that allow less when they are set. */
const RESTRICTION = /\.limits[.[]|^spec\.(hard[.[]|unschedulable$|taints|suspend$)/;

function isLowered({ before, after }: FieldDifference): boolean {
  if (Array.isArray(before) && Array.isArray(after)) return after.length < before.length;
  const [old, next] = [before, after].map((side) => parseQuantity(String(side))?.nanos);
  return old !== undefined && next !== undefined && next < old;
}

function tightens(difference: FieldDifference): boolean {
  const { field, before, after } = difference;
  if (/(^|\.)metadata\./.test(field)) return false;
  if (before === undefined) return RESTRICTION.test(field) && after !== false;
  if (after === undefined) return !RESTRICTION.test(field);
  return (ALLOWANCE.test(field) || /^(rules|subjects)/.test(field)) && isLowered(difference);
}

function touches({ changes }: ObjectChange, fields: RegExp): boolean {
  return changes.some(({ field }) => fields.test(field));
}

/** Whether an update changed fields, and all of them meet `test`. */
function changesOnly({ changes, omittedChanges }: ObjectChange, test: (field: FieldDifference) => boolean): boolean {
  return changes.length > 0 && !omittedChanges && changes.every(test);
}

/** Whether a change removes, lowers or restricts something. */
export function takesAway(change: ObjectChange): boolean {
  const { type, key, relation, changes } = change;
  if (type === 'delete' || key.startsWith('node/status/')) return true;
  if (relation === 'network-policy') return type === 'create' || touches(change, /^spec/);
  if (type === 'create') return relation === 'quota';
  return changes.some(tightens) || (key.startsWith('service/') && touches(change, /^spec\.selector/));
}

/** Whether a change touches only the object's own labels, annotations and the like. */
export function isCosmetic(change: ObjectChange): boolean {
  return changesOnly(change, ({ field }) => field.startsWith('metadata.'));
}

export function isScaling(change: ObjectChange): boolean {
  return (
    changesOnly(change, ({ field }) => field === 'spec.replicas' || field.startsWith('metadata.')) &&
    !isCosmetic(change)
  );
}

/** Whether a change only starts pods like those before it. That may bring out the harm of an earlier change. */
export function onlyStartsPods(change: ObjectChange): boolean {
  return changesOnly(change, ({ field }) => RESTART.test(field)) || (isScaling(change) && !takesAway(change));
}

/** Whether a change takes effect when a container next starts. */
export function actsAtStart(change: ObjectChange): boolean {
  if (isCosmetic(change) || onlyStartsPods(change)) return false;
  return change.relation === 'config' || change.relation === 'secret' || touches(change, POD_TEMPLATE);
}

/** Which changes are known to cause which symptoms. Symptoms go by the cluster's codes, never by its messages. */
const FITS: [reasons: RegExp, fits: (change: ObjectChange, pullSecrets: ReadonlySet<string>) => boolean][] = [
  [/^OOMKilled$/, ({ changes }) => changes.some((each) => each.field.endsWith('.limits.memory') && tightens(each))],
  [
    /^(ErrImage\w+|ImagePullBackOff|InvalidImageName)$/,
    (change, pullSecrets) =>
      touches(change, /\.image$|\.imagePull/) || (pullSecrets.has(change.key) && !isCosmetic(change)),
  ],
  [
    /^(CreateContainerConfigError|FailedMount|FailedAttachVolume)$/,
    (change) =>
      (['config', 'secret', 'claim'].includes(change.relation) && takesAway(change)) ||
      touches(change, /\.(valueFrom|envFrom|volumes)\b/),
  ],
  [
    /^(Unschedulable|FailedScheduling)$/,
    (change) =>
      (change.relation === 'claim' && takesAway(change)) ||
      touches(change, /\.(requests|nodeSelector|affinity|tolerations|topologySpreadConstraints)\b/),
  ],
  [/^FailedCreate$/, (change) => ['quota', 'service-account'].includes(change.relation) && takesAway(change)],
  [/^Unhealthy$/, (change) => touches(change, /\.(liveness|readiness|startup)Probe|\.containerPort$/)],
  [
    new RegExp(`^${NO_ENDPOINTS}$`),
    (change) =>
      change.key.startsWith('service/')
        ? touches(change, /^spec\.selector/)
        : touches(change, /^spec\.template\.metadata\.labels/) ||
          (change.key.startsWith('deployment/') &&
            (change.type === 'delete' || isScaling(change)) &&
            takesAway(change)),
  ],
];

/** The first of these symptoms that the change is known to cause. `pullSecrets` are the Secrets for pulling images. */
export function symptomFitting(
  change: ObjectChange,
  reasons: readonly string[],
  pullSecrets: ReadonlySet<string>,
): string | undefined {
  return reasons.find((reason) => FITS.some(([pattern, fits]) => pattern.test(reason) && fits(change, pullSecrets)));
}

/** Whether any change is known to cause one of these symptoms. */
export function hasKnownCause(reasons: readonly string[]): boolean {
  return reasons.some((reason) => FITS.some(([pattern]) => pattern.test(reason)));
}
