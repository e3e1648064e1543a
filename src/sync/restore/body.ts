import type { KubeObject, Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import {
  applicablePart,
  isAggregatedRole,
  isServerAnnotation,
  LAST_APPLIED,
  listAt,
  textAt,
  withheldFields,
} from '../../kinds/index.ts';
import { copyJson, fieldAt, type Fields } from '../../text/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import type { PastObject } from './past.ts';

// Works out what is sent to the cluster: the object as it was, but for what the cluster has the last word on.

/** The fields of a spec that the cluster has settled for a live object. They cannot be changed, or must not be. */
const SETTLED: Readonly<Record<string, string[]>> = {
  Service: ['healthCheckNodePort'],
  Pod: ['nodeName', 'ephemeralContainers'],
  'Job.batch': ['selector'],
  Node: ['podCIDR', 'podCIDRs', 'providerID'],
  PersistentVolume: ['claimRef'],
  PersistentVolumeClaim: ['volumeName'],
};
/** The taints that follow a node's state. */
const STATE_TAINT = /^node(\.cloudprovider)?\.kubernetes\.io\//;

function pick(fields: unknown, isWanted: (name: string) => boolean): Fields {
  return Object.fromEntries(Object.entries(fields ?? {}).filter(([name]) => isWanted(name)));
}

/** kubectl removes a field only if its copy of the manifest has it, so that copy is restored too. */
function annotationsFor(own: object | undefined, then: KubeObject, live: Stored | undefined): Record<string, string> {
  const copy = pick(then.metadata.annotations, (name) => name === LAST_APPLIED);
  const isWhole = withheldFields(copy).length === 0;
  const kept = pick(
    live?.metadata.annotations,
    (name) => isServerAnnotation(name) || (name === LAST_APPLIED && !isWhole),
  );
  return { ...own, ...(isWhole && copy), ...kept } as Record<string, string>;
}

function withLiveSpec(body: NamedObject, live: Stored): void {
  const kind = groupKind(body);
  const spec = body.spec as Fields | undefined;
  if (isAggregatedRole(body)) body.rules = live.rules;
  if (!spec) return;
  const isStillLocal = kind !== 'Service' || spec.externalTrafficPolicy === 'Local';
  if (isStillLocal)
    Object.assign(
      spec,
      pick(live.spec, (name) => SETTLED[kind]?.includes(name) === true),
    );
  if (kind === 'Node') {
    const taintsOf = (node: unknown, isState: boolean): unknown[] =>
      listAt(node, 'spec.taints').filter((taint) => STATE_TAINT.test(textAt(taint, 'key')) === isState);
    spec.taints = [...taintsOf(body, false), ...taintsOf(live, true)];
  }
  if (kind === 'Job.batch' && !spec.manualSelector) {
    const isGenerated = (name: string): boolean => /(controller-uid|job-name)$/.test(name);
    const template = fieldAt(spec, 'template.metadata') as { labels?: Fields };
    template.labels = { ...template.labels, ...pick(fieldAt(live, 'spec.template.metadata.labels'), isGenerated) };
    Object.assign((body.metadata.labels ??= {}), pick(live.metadata.labels, isGenerated));
  }
}

/** The object to create, or to put in the place of `live`. It may still hold placeholders, and names no owners. */
export function bodyOf({ object: then, authored }: PastObject, live: Stored | undefined): NamedObject {
  const body = copyJson(applicablePart(then, authored)) as NamedObject;
  body.metadata.annotations = annotationsFor(body.metadata.annotations, then, live);
  if (!live) return body;
  const { uid, resourceVersion, finalizers } = live.metadata;
  Object.assign(body.metadata, { uid, resourceVersion, finalizers });
  withLiveSpec(body, live);
  return body;
}

/** A Service with the address and ports that the cluster had assigned, on which its clients may still rely. */
export function withOldAddresses(
  body: NamedObject,
  then: KubeObject,
  live: Stored | undefined,
): NamedObject | undefined {
  if (groupKind(body) !== 'Service') return undefined;
  const isMissing = (name: string): boolean => fieldAt(live, `spec.${name}`) === undefined;
  const old = pick(
    then.spec,
    (name) => name === 'ports' || (/^(clusterIPs?|healthCheckNodePort)$/.test(name) && isMissing(name)),
  );
  return { ...body, spec: { ...(body.spec as Fields), ...old } };
}
