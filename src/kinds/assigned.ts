import { fieldAt, type Fields, isFields } from '../text/index.ts';
import { listAt, textAt } from './values.ts';

// A Service's address and node ports, and a pod's node, are set by the author or else assigned by the cluster. Only
// `managedFields` tells which, so the mirror notes that with the record.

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

/** A port's `nodePort`, named as in a diff. */
function nodePortField(port: unknown): string {
  return `ports[port=${textAt(port, 'port')},protocol=${textAt(port, 'protocol') || 'TCP'}].nodePort`;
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

/** Which of those fields of a live object's spec its author set. Undefined where nothing is in doubt, as is usual. */
export function authoredFieldsOf(object: unknown): string[] | undefined {
  const fields = eitherSets(object);
  if (fields.length === 0 || textAt(object, 'spec.clusterIP') === 'None') return undefined;
  const stepOf = (port: unknown): string =>
    `k:{"port":${textAt(port, 'port')},"protocol":"${textAt(port, 'protocol')}"}`;
  const ports = nodePortsOf(object);
  const authored = [
    ...fields.filter((name) => isOwned(object, `f:${name}`)),
    ...ports.filter((port) => isOwned(object, 'f:ports', stepOf(port), 'f:nodePort')).map(nodePortField),
  ];
  return ports.length + authored.length > 0 ? authored : undefined;
}

/** The manifest that kubectl last applied. Undefined if there is none that can be read. */
function lastAppliedOf(object: unknown): unknown {
  try {
    return JSON.parse((fieldAt(object, 'metadata.annotations') as Record<string, string>)[LAST_APPLIED]!);
  } catch {
    return undefined;
  }
}

/** The fields that kubectl's copy of the manifest sets. Undefined if there is no copy. */
function writtenFieldsOf(object: unknown): string[] | undefined {
  const written = lastAppliedOf(object);
  const fields = eitherSets(object).filter((name) => fieldAt(written, `spec.${name}`));
  return written === undefined ? undefined : [...fields, ...nodePortsOf(written).map(nodePortField)];
}

/**
 * An object's spec without what the cluster assigned. `noted` is what its record says that the author set. A record of
 * release 0.1.0 does not say. If nothing tells, the node ports stay, since a port that an author chose must not be lost.
 */
export function withoutAssigned(object: unknown, noted: readonly string[] | undefined): Fields | undefined {
  const spec = fieldAt(object, 'spec');
  const fields = eitherSets(object);
  if (!isFields(spec)) return undefined;
  if (fields.length === 0 || spec.clusterIP === 'None') return spec;
  const authored = noted ?? writtenFieldsOf(object);
  const own = Object.fromEntries(
    Object.entries(spec).filter(([name]) => !fields.includes(name) || authored?.includes(name)),
  );
  if (!Array.isArray(spec.ports) || !authored) return own;
  const ports = (spec.ports as Fields[]).map(({ nodePort, ...port }) =>
    authored.includes(nodePortField(port)) ? { ...port, nodePort } : port,
  );
  return { ...own, ports };
}
