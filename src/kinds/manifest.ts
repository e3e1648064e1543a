import type { Fields } from '../text/index.ts';
import { LAST_APPLIED, withoutAssigned } from './assigned.ts';
import { textAt } from './values.ts';

/** Owner references go too. If an owner's UID no longer exists, the cluster deletes the object once it is applied. */
const SERVER_METADATA =
  /^(uid|resourceVersion|generation|creationTimestamp|deletion\w+|managedFields|selfLink|ownerReferences)$/;
const SERVER_ANNOTATION = new RegExp(
  [
    String.raw`^deployment\.kubernetes\.io/`,
    String.raw`^deprecated\.daemonset\.`,
    String.raw`^pv\.kubernetes\.io/(bind-completed|bound-by-controller|migrated-to)$`,
    String.raw`^volume(\.beta)?\.kubernetes\.io/(storage-provisioner|storage-resizer|selected-node)$`,
    String.raw`^release\.annals/`,
  ].join('|'),
);
const JOB_LABEL = /^(batch\.kubernetes\.io\/)?(controller-uid|job-name)$/;

type Described = Fields & {
  apiVersion?: string | undefined;
  kind?: string | undefined;
  metadata: { labels?: unknown; annotations?: Fields | null | undefined };
};

/** Whether the cluster or a release writes this annotation, and no author does. */
export function isServerAnnotation(name: string): boolean {
  return SERVER_ANNOTATION.test(name);
}

function without(fields: unknown, isUnwanted: (name: string) => boolean): Fields | undefined {
  const kept = Object.entries(fields ?? {}).filter(([name]) => !isUnwanted(name));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

const like = (pattern: RegExp) => (name: string) => pattern.test(name);

/** The spec without the fields that the cluster assigned. The cluster refuses those in a new object. */
function ownSpec(object: Described, authored: readonly string[] | undefined): unknown {
  const { kind, apiVersion, metadata } = object;
  const spec = withoutAssigned(object, authored);
  if (!spec || !['v1', 'batch/v1'].includes(apiVersion ?? '')) return object.spec;
  if (kind === 'Pod') return without(spec, like(/^ephemeralContainers$/));
  if (kind === 'PersistentVolume')
    return { ...spec, claimRef: without(spec.claimRef, like(/^(uid|resourceVersion)$/)) };
  if (kind === 'PersistentVolumeClaim' && metadata.annotations?.['pv.kubernetes.io/bound-by-controller']) {
    return without(spec, like(/^volumeName$/));
  }
  if (kind !== 'Job' || spec.manualSelector) return spec;
  const template = spec.template as { metadata?: Fields } | undefined;
  const labels = without(template?.metadata?.labels, like(JOB_LABEL));
  return {
    ...without(spec, like(/^selector$/)),
    template: { ...template, metadata: { ...template?.metadata, labels } },
  };
}

/** An object without its status and all else that the cluster wrote, so that it can be applied again. */
export function applicablePart(object: Described, authored?: readonly string[]): Fields {
  const { apiVersion, kind, metadata, status: _status, ...content } = object;
  const labels = kind === 'Job' ? without(metadata.labels, like(JOB_LABEL)) : metadata.labels;
  const annotations = without(metadata.annotations, (name) => name === LAST_APPLIED || isServerAnnotation(name));
  const described = { ...without(metadata, like(SERVER_METADATA)), labels, annotations };
  const rules = isAggregatedRole(object) ? { rules: undefined } : {};
  return { apiVersion, kind, metadata: described, ...content, ...rules, spec: ownSpec(object, authored) };
}

/** Whether this is a ClusterRole whose rules the cluster gathers from other roles. */
export function isAggregatedRole(object: unknown): boolean {
  return textAt(object, 'kind') === 'ClusterRole' && Boolean((object as Fields).aggregationRule);
}
