import { AnnalsError } from '../../errors/index.ts';
import type { MirroredObject } from '../../keys/index.ts';
import { withheldFields } from '../../kinds/index.ts';
import type { Entry } from '../../store/index.ts';
import { count } from '../terminal/text.ts';
import { isObject } from './columns.ts';

type Fields = Record<string, unknown>;

/** Owner references name UIDs: one that no longer exists would have the object collected as soon as it is applied. */
const SERVER_METADATA =
  /^(uid|resourceVersion|generation|creationTimestamp|deletion\w+|managedFields|selfLink|ownerReferences)$/;
const SERVER_ANNOTATION =
  /^(kubectl\.kubernetes\.io\/last-applied-|(deployment|pv|volume(\.beta)?)\.kubernetes\.io\/|deprecated\.daemonset\.|release\.annals\/)/;
const JOB_LABEL = /^(batch\.kubernetes\.io\/)?(controller-uid|job-name)$/;

function without(fields: unknown, unwanted: RegExp): Fields | undefined {
  const kept = Object.entries(fields ?? {}).filter(([name]) => !unwanted.test(name));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** The spec without what the cluster assigned, which it would refuse for an object that is created again. */
function ownSpec({ kind, metadata, spec }: MirroredObject): unknown {
  const fields = spec as Fields | undefined;
  if (kind === 'Service' && fields?.clusterIP !== 'None') return without(spec, /^clusterIPs?$/);
  if (kind === 'Pod') return without(spec, /^ephemeralContainers$/);
  if (kind === 'PersistentVolumeClaim' && metadata.annotations?.['pv.kubernetes.io/bound-by-controller']) {
    return without(spec, /^volumeName$/);
  }
  if (kind !== 'Job' || !fields || fields.manualSelector) return spec;
  const template = fields.template as { metadata?: Fields } | undefined;
  const labels = without(template?.metadata?.labels, JOB_LABEL);
  return { ...without(spec, /^selector$/), template: { ...template, metadata: { ...template?.metadata, labels } } };
}

/** Why a record cannot be given to kubectl, if it cannot. */
export function obstacleTo({ key, value, owner, encrypted }: Entry): AnnalsError | undefined {
  if (!isObject(value) || !value.apiVersion || !value.kind || (owner && key.startsWith('endpoint/'))) {
    return new AnnalsError('INVALID', `${key} is not an object that kubectl can apply. Use -o yaml.`);
  }
  if (value.kind === 'Secret' && !encrypted) {
    return new AnnalsError('REFUSED', `The values of ${key} are withheld, so applying it would wipe them.`);
  }
  const [field, ...others] = withheldFields(applicablePart(value));
  if (field === undefined) return undefined;
  const where = others.length > 0 ? `${field} and ${count(others.length, 'other field')}` : field;
  return new AnnalsError(
    'REFUSED',
    `A credential of ${key} is withheld, in ${where}, so applying it would overwrite the real one. If it was stored ` +
      'encrypted, put its key in ANNALS_KEYRING. To see the rest, use -o yaml.',
  );
}

/** A record's object, without its status and all else that the cluster wrote, so that it can be applied again. */
export function manifestOf(entry: Entry): Fields {
  const obstacle = obstacleTo(entry);
  if (obstacle) throw obstacle;
  return applicablePart(entry.value as MirroredObject);
}

function applicablePart(object: MirroredObject): Fields {
  const { apiVersion, kind, metadata, status: _status, ...content } = object;
  const labels = kind === 'Job' ? without(metadata.labels, JOB_LABEL) : metadata.labels;
  const annotations = without(metadata.annotations, SERVER_ANNOTATION);
  const described = { ...without(metadata, SERVER_METADATA), labels, annotations };
  return { apiVersion, kind, metadata: described, ...content, spec: ownSpec(object) };
}
