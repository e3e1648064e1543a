import { type FieldPath, isFields } from '../../text/index.ts';

type Fault = [path: FieldPath, message: string];

const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const UNADDRESSABLE = /^\.\.?$|[/%\p{Cc}\p{Cs}]/u;
const LONGEST_NAME = 512;

/** Whether this is a Secret, or was meant to be one: a mistyped kind or version must not expose its values. */
export function looksLikeSecret({ apiVersion, kind }: { apiVersion: unknown; kind: unknown }): boolean {
  const isCustom = typeof apiVersion === 'string' && /\..*\//.test(apiVersion);
  return !isCustom && typeof kind === 'string' && /^secrets?$/i.test(kind);
}

/** The message never quotes the value, which may be secret. */
function notText(value: unknown): string {
  if (typeof value === 'object') return `This must be text, not a ${Array.isArray(value) ? 'list' : 'mapping'}.`;
  return `This must be text, but it reads as a ${typeof value === 'bigint' ? 'number' : typeof value}. Put it in quotes.`;
}

function* nameFaults(value: unknown, path: FieldPath, ifMissing?: string): Generator<Fault> {
  if (value === undefined || value === null || value === '') {
    if (ifMissing) yield [path, ifMissing];
  } else if (typeof value !== 'string') yield [path, notText(value)];
  else if (value.length > LONGEST_NAME) yield [path, 'This is too long for a name.'];
  else if (UNADDRESSABLE.test(value)) yield [path, `${JSON.stringify(value)} cannot be a name in Kubernetes.`];
}

function* textMapFaults(map: unknown, path: FieldPath): Generator<Fault> {
  if (map === undefined || map === null) return;
  if (!isFields(map)) return yield [path, 'This must be a mapping of names to text.'];
  for (const [name, value] of Object.entries(map)) {
    if (typeof value !== 'string' && value !== null) yield [[...path, name], notText(value)];
  }
}

/** These faults must be caught here, because the API server's refusal would quote the Secret's values. */
function* secretFaults({ data, stringData }: Record<string, unknown>): Generator<Fault> {
  yield* textMapFaults(stringData, ['stringData']);
  yield* textMapFaults(data, ['data']);
  for (const [name, value] of Object.entries(isFields(data) ? data : {})) {
    const packed = typeof value === 'string' ? value.replaceAll(/[\r\n]/g, '') : '';
    if (packed.length % 4 === 0 && BASE64.test(packed)) continue;
    yield [['data', name], 'This is not base64. Encode it, or move it to stringData.'];
  }
}

/** The faults of a manifest that can be found without asking a cluster. */
export function* faultsOf(object: unknown): Generator<Fault> {
  if (!isFields(object)) return yield [[], 'This is not a Kubernetes object, which has apiVersion, kind and metadata.'];
  const { apiVersion, kind } = object;
  if (typeof apiVersion !== 'string' || !/^([\w.-]+\/)?[\w.-]+$/.test(apiVersion)) {
    yield [['apiVersion'], 'Every object needs an API version, such as v1 or apps/v1.'];
  }
  yield* nameFaults(kind, ['kind'], 'Every object needs a kind, such as Deployment.');
  if (kind === 'Kustomization' && `${apiVersion as string}`.startsWith('kustomize.config.k8s.io/')) {
    return yield [['kind'], 'This is input for kustomize. Pipe in the output of `kubectl kustomize` instead.'];
  }
  const metadata = isFields(object.metadata) ? object.metadata : {};
  const why = metadata.generateName ? ' A generated one could not be found again by the next apply.' : '';
  yield* nameFaults(metadata.name, ['metadata', 'name'], `Every object needs a name.${why}`);
  yield* nameFaults(metadata.namespace, ['metadata', 'namespace']);
  yield* textMapFaults(metadata.labels, ['metadata', 'labels']);
  yield* textMapFaults(metadata.annotations, ['metadata', 'annotations']);
  if (looksLikeSecret({ apiVersion, kind })) yield* secretFaults(object);
}
