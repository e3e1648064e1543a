import { fieldAt, type Fields, isFields } from '../text/index.ts';
import { listAt, textAt } from './values.ts';

// A Service's address and node ports, and a pod's node, are set by the author or else assigned by the cluster. Only
// `managedFields` tells which, so the mirror keeps that much of it.

/** Where client-side apply repeats a whole manifest, a Secret's values included. */
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const EITHER_SETS: Readonly<Record<string, string[]>> = {
  Service: ['clusterIP', 'clusterIPs', 'healthCheckNodePort'],
  Pod: ['nodeName'],
};

function eitherSets(object: unknown): string[] {
  const kind = textAt(object, 'kind');
  return textAt(object, 'apiVersion') === 'v1' && Object.hasOwn(EITHER_SETS, kind) ? EITHER_SETS[kind]! : [];
}

/** How `managedFields` names one of a Service's ports. */
function stepOf(port: unknown): string {
  return `k:{"port":${textAt(port, 'port')},"protocol":"${textAt(port, 'protocol') || 'TCP'}"}`;
}

function nodePortsOf(object: unknown): unknown[] {
  return listAt(object, 'spec.ports').filter((port) => textAt(port, 'nodePort'));
}

/** Whether some manager owns the field that these steps lead to. */
function isOwned(object: unknown, ...steps: string[]): boolean {
  const within = (fields: unknown, step: string): unknown => (isFields(fields) ? fields[step] : undefined);
  return listAt(object, 'metadata.managedFields').some((entry) =>
    ['fieldsV1', 'f:spec', ...steps].reduce(within, entry),
  );
}

/** What the mirror keeps of an object's `managedFields`. Undefined where nothing is in doubt, as for most objects. */
export function authoredFieldsOf(object: unknown): [{ fieldsV1: Fields }] | undefined {
  const fields = eitherSets(object);
  if (fields.length === 0 || listAt(object, 'metadata.ownerReferences').length > 0) return undefined;
  const isAuthored = (name: string): boolean =>
    fieldAt(object, `spec.${name}`) !== undefined &&
    textAt(object, 'spec.clusterIP') !== 'None' &&
    isOwned(object, `f:${name}`);
  const spec: Fields = Object.fromEntries(fields.filter(isAuthored).map((name) => [`f:${name}`, {}]));
  const steps = nodePortsOf(object).map(stepOf);
  const ports = steps.filter((step) => isOwned(object, 'f:ports', step, 'f:nodePort'));
  if (ports.length > 0) spec['f:ports'] = Object.fromEntries(ports.map((step) => [step, { 'f:nodePort': {} }]));
  return steps.length + Object.keys(spec).length > 0 ? [{ fieldsV1: { 'f:spec': spec } }] : undefined;
}

/** The manifest that kubectl last applied. Undefined if there is none that can be read. */
function lastAppliedOf(object: unknown): unknown {
  try {
    return JSON.parse((fieldAt(object, 'metadata.annotations') as Record<string, string>)[LAST_APPLIED]!);
  } catch {
    return undefined;
  }
}

/**
 * An object's spec without what the cluster assigned. For a record of release 0.1.0, kubectl's copy of the manifest
 * tells what that is. Without a copy the node ports stay, since a port that an author chose must not be lost.
 */
export function withoutAssigned(object: unknown): Fields | undefined {
  const spec = fieldAt(object, 'spec');
  const fields = eitherSets(object);
  if (!isFields(spec)) return undefined;
  if (fields.length === 0) return spec;
  const isManaged = fieldAt(object, 'metadata.managedFields') !== undefined;
  const written = isManaged ? undefined : lastAppliedOf(object);
  const isAuthored = (name: string): boolean =>
    spec.clusterIP === 'None' || isOwned(object, `f:${name}`) || Boolean(fieldAt(written, `spec.${name}`));
  const own = Object.fromEntries(Object.entries(spec).filter(([name]) => !fields.includes(name) || isAuthored(name)));
  if (!Array.isArray(spec.ports) || !(isManaged || written)) return own;
  const writtenPorts = nodePortsOf(written).map(stepOf);
  const hasOwnNodePort = (port: unknown): boolean =>
    isOwned(object, 'f:ports', stepOf(port), 'f:nodePort') || writtenPorts.includes(stepOf(port));
  const ports = (spec.ports as Fields[]).map(({ nodePort, ...port }) =>
    hasOwnNodePort(port) ? { ...port, nodePort } : port,
  );
  return { ...own, ports };
}
