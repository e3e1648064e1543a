import type { Entry } from '../../client/types.ts';
import { withoutCredentials } from '../../insight/credentials.ts';
import { applicablePart, isKubeObject, PLACEHOLDER, textAt, WITHHELD } from '../../kinds/index.ts';
import { isPlainAccount, makerOf } from '../../sync/restore/makers.ts';
import { pastObjectOf } from '../../sync/restore/past.ts';
import { isFields } from '../../text/index.ts';
import { secrecyOf, withoutSecretValues } from '../records/fields.ts';

// What always differs between two namespaces or clusters, and so says nothing about how they were set up.

/** Annals' own records of its processes and releases. */
const BOOKKEEPING = /^(system|manifest\/(set|object))\//;
const MADE_SECRETS = ['helm.sh/release.v1', 'kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token'];

/** Fields, labels and annotations that name the object's own namespace, a moment, or the cluster's own authority. */
const OWN_TO_EACH = new Set([
  'argocd.argoproj.io/tracking-id',
  'caBundle',
  'kubectl.kubernetes.io/restartedAt',
  'meta.helm.sh/release-namespace',
]);
/** The cluster gives each pod a volume for its token, with a random name. */
const TOKEN_VOLUME = /^kube-api-access-\w{5}$/;

/** A record in the form in which it is compared. */
export interface Comparable {
  key: string;
  /** Its Kubernetes kind, or the empty string. */
  kind: string;
  /** Undefined if a gateway has withheld it. Each credential that cannot be read is {@link WITHHELD}. */
  value: unknown;
  /** The same, with {@link WITHHELD} for every secret. */
  shown: unknown;
}

/** Whether a record is no object of its own: a copy or a part of one, a lease, or bookkeeping. */
export function isIncidental(entry: Entry): boolean {
  return entry.owner === 'mirror' ? !pastObjectOf(entry) : entry.ttl !== undefined || BOOKKEEPING.test(entry.key);
}

/** Whether the cluster, a controller or Helm made an object for itself. Such objects follow from the others. */
export function isGenerated(entry: Entry): boolean {
  const { object, kind } = pastObjectOf(entry) ?? {};
  if (!object) return false;
  return (
    makerOf(object) !== undefined ||
    isPlainAccount(object) ||
    kind === 'Node' ||
    (kind === 'Secret' && MADE_SECRETS.includes(textAt(object, 'type'))) ||
    (kind === 'PersistentVolume' && object.metadata.annotations?.['pv.kubernetes.io/provisioned-by'] !== undefined)
  );
}

/** A copy without the fields that always differ. A placeholder's tag belongs to one object, so it goes too. */
function levelled(value: unknown): unknown {
  if (typeof value === 'string') return value.replace(PLACEHOLDER, WITHHELD).replace(TOKEN_VOLUME, 'kube-api-access');
  if (Array.isArray(value)) return value.map(levelled);
  if (!isFields(value)) return value;
  const fields = Object.entries(value)
    .filter(([name, part]) => part !== undefined && !OWN_TO_EACH.has(name))
    .map(([name, part]) => [name, levelled(part)] as const);
  const isEmptied = (name: string, part: unknown): boolean =>
    name === 'annotations' && Object.keys(part ?? {}).length === 0;
  return Object.fromEntries(fields.filter(([name, part]) => !isEmptied(name, part)));
}

function comparedPart(value: unknown, { key, authored }: Entry): unknown {
  if (!isKubeObject(value)) return value;
  const { metadata, valueVersions: _versions, ...content } = applicablePart(value, authored);
  const { name: _name, namespace: _namespace, labels, ...rest } = metadata as typeof value.metadata;
  const { 'kubernetes.io/metadata.name': _ownName, ...given } = labels ?? {};
  const kept = key.startsWith('namespace/') ? given : labels;
  return levelled({ ...content, metadata: { ...rest, labels: Object.keys(kept ?? {}).length > 0 ? kept : undefined } });
}

export function comparableOf(entry: Entry): Comparable {
  const { key, value, withheld } = entry;
  const shown = secrecyOf(entry) ? withoutSecretValues(key, value, WITHHELD) : withoutCredentials(key, value);
  const compared = withheld ? undefined : comparedPart(value, entry);
  const kind = isKubeObject(value) ? textAt(value, 'kind') : '';
  return { key, kind, value: compared, shown: shown === value ? compared : comparedPart(shown, entry) };
}
