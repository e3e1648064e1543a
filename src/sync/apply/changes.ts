import { isDeepStrictEqual } from 'node:util';
import { isRecord, type KubeObject } from '../../k8s/objects.ts';
import { formatStep } from '../manifests/field-path.ts';
import { STAMP_PREFIX } from './attribution.ts';
import { isSecret } from './identity.ts';
import { LAST_APPLIED, masked } from './secrets.ts';
import type { FieldChange } from './types.ts';

/** A list's items by name, if each has one of its own, as containers and variables do. */
function byName(list: unknown[]): Map<string, unknown> | undefined {
  const named = list.flatMap((item) => (isRecord(item) && typeof item.name === 'string' ? [item.name] : []));
  if (new Set(named).size !== list.length) return undefined;
  return new Map(named.map((name, index) => [`[name=${name}]`, list[index]]));
}

function byField(value: unknown): Map<string, unknown> {
  return new Map(Object.entries(value ?? {}).map(([name, field]) => [formatStep(name), field]));
}

function byIndex(list: unknown[]): Map<string, unknown> {
  return new Map(list.map((item, index) => [formatStep(index), item]));
}

/** The parts of two values, under the steps that lead to them, if the two can be compared part by part. */
function partsOf(before: unknown, after: unknown): [Map<string, unknown>, Map<string, unknown>] | undefined {
  if (isRecord(before ?? {}) && isRecord(after ?? {})) return [byField(before), byField(after)];
  if (!Array.isArray(before) || !Array.isArray(after)) return undefined;
  const [old, next] = [byName(before), byName(after)];
  const shared = (a: Map<string, unknown>, b: Map<string, unknown>): string[] =>
    [...a.keys()].filter((key) => b.has(key));
  if (old && next && isDeepStrictEqual(shared(old, next), shared(next, old))) return [old, next];
  return before.length === after.length ? [byIndex(before), byIndex(after)] : undefined;
}

function differences(field: string, before: unknown, after: unknown): FieldChange[] {
  if (isDeepStrictEqual(before, after)) return [];
  const [old, next] = partsOf(before, after) ?? [];
  const steps = new Set([...(old?.keys() ?? []), ...(next?.keys() ?? [])]);
  const inner = [...steps].flatMap((step) => differences(field + step, old?.get(step), next?.get(step)));
  if (inner.length > 0) return inner;
  return [{ field: field.slice(1), ...(before !== undefined && { before }), ...(after !== undefined && { after }) }];
}

function content({ metadata, status, ...rest }: KubeObject, withStatus: boolean): object {
  const { managedFields: _fields, resourceVersion: _version, generation: _generation, ...described } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([name]) => name !== LAST_APPLIED && !name.startsWith(STAMP_PREFIX),
  );
  return {
    ...rest,
    metadata: { ...described, annotations: Object.fromEntries(annotations) },
    ...(withStatus && { status }),
  };
}

/** The fields in which two states of an object differ, leaving out the server's bookkeeping and our own. */
export function changesBetween(before: KubeObject, after: KubeObject, withStatus: boolean): FieldChange[] {
  const changes = differences('', content(before, withStatus), content(after, withStatus));
  return isSecret(after) ? changes.map(masked) : changes;
}
