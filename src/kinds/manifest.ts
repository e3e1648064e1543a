import type { MirroredObject } from '../keys/index.ts';
import type { Fields } from '../text/index.ts';

/** Owner references go too. If an owner's UID no longer exists, the cluster deletes the object once it is applied. */
const SERVER_METADATA =
  /^(uid|resourceVersion|generation|creationTimestamp|deletion\w+|managedFields|selfLink|ownerReferences)$/;
const SERVER_ANNOTATION =
  /^(kubectl\.kubernetes\.io\/last-applied-|(deployment|pv|volume(\.beta)?)\.kubernetes\.io\/|deprecated\.daemonset\.|release\.annals\/)/;
const JOB_LABEL = /^(batch\.kubernetes\.io\/)?(controller-uid|job-name)$/;

function without(fields: unknown, unwanted: RegExp): Fields | undefined {
  const kept = Object.entries(fields ?? {}).filter(([name]) => !unwanted.test(name));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** The spec without the fields that the cluster assigned. The cluster refuses those in a new object. */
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

/** An object without its status and all else that the cluster wrote, so that it can be applied again. */
export function applicablePart(object: MirroredObject): Fields {
  const { apiVersion, kind, metadata, status: _status, ...content } = object;
  const labels = kind === 'Job' ? without(metadata.labels, JOB_LABEL) : metadata.labels;
  const annotations = without(metadata.annotations, SERVER_ANNOTATION);
  const described = { ...without(metadata, SERVER_METADATA), labels, annotations };
  return { apiVersion, kind, metadata: described, ...content, spec: ownSpec(object) };
}
