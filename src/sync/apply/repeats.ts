import { copyJson, type FieldPath, fieldAt, type Fields, isFields, isSameJson } from '../../text/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';

// Charts often print a list's item twice, as when a user's variable overrides the chart's own. The cluster takes that
// from kubectl, but not in a server-side apply. So the items are merged in a way that keeps what the pod sees.

const POD_SPECS = ['spec', 'spec.template.spec', 'spec.jobTemplate.spec.template.spec'];
const BUILT_IN = /^(v1|apps\/v1|batch\/v1)$/;

/** Lets `later` stand for `earlier` too. Returns false if it cannot. `between` are the items after `earlier`. */
type Merge = (earlier: Fields, later: Fields, between: Fields[]) => boolean;

/** The last variable of a name wins. Variables up to that one may refer to the earlier value. */
const mergeVariables: Merge = ({ name, value = '', valueFrom }, _later, between) => {
  const reference = `$(${name as string})`;
  const users = between.filter((other) => typeof other.value === 'string' && other.value.includes(reference));
  if (users.length > 0 && valueFrom) return false;
  for (const user of users) user.value = (user.value as string).split(reference).join(value as string);
  return true;
};

/** A Service may refer to a port by either name, so two names cannot be merged. */
const mergePorts: Merge = (earlier, later) => {
  if (!Object.keys(earlier).every((field) => later[field] === undefined || isSameJson(earlier[field], later[field])))
    return false;
  Object.assign(later, earlier);
  return true;
};

const mergeAliases: Merge = (earlier, later) => {
  later.hostnames = [...new Set([earlier.hostnames ?? [], later.hostnames ?? []].flat())];
  return true;
};

const LISTS: Readonly<Record<string, [keyOf: (item: Fields) => unknown, merge: Merge]>> = {
  env: [({ name }) => name, mergeVariables],
  ports: [({ containerPort, protocol = 'TCP' }) => JSON.stringify([containerPort, protocol]), mergePorts],
  imagePullSecrets: [({ name }) => name, () => true],
  hostAliases: [({ ip }) => ip, mergeAliases],
};

function itemsOf(holder: unknown, field: string): Fields[] {
  const items = fieldAt(holder, field);
  return Array.isArray(items) && items.every(isFields) ? items : [];
}

/** Merges the repeats in one list. Returns the position of the first repeat, if there was one. */
function mergeIn(holder: Fields, field: string): number | undefined {
  const [keyOf, merge] = LISTS[field]!;
  const items = itemsOf(holder, field);
  const latest = new Map<unknown, number>();
  const dropped = new Set<number>();
  let first: number | undefined;
  for (const [at, item] of items.entries()) {
    const earlier = latest.get(keyOf(item));
    latest.set(keyOf(item), at);
    if (earlier === undefined || !merge(items[earlier]!, item, items.slice(earlier + 1, at + 1))) continue;
    dropped.add(earlier);
    first ??= at;
  }
  if (first !== undefined) holder[field] = items.filter((_, at) => !dropped.has(at));
  return first;
}

/** A workload without repeated items in its lists. `onRepeat` is told where each list had its first. */
export function withoutRepeats(written: NamedObject, onRepeat: (path: FieldPath) => void): NamedObject {
  const place = POD_SPECS.find((path) => Array.isArray(fieldAt(written, `${path}.containers`)));
  if (!place || !BUILT_IN.test(written.apiVersion)) return written;
  const object = copyJson(written);
  const spec = fieldAt(object, place) as Fields;
  const check = (holder: Fields, path: FieldPath, fields: string[]): void => {
    for (const field of fields) {
      const at = mergeIn(holder, field);
      if (at !== undefined) onRepeat([...place.split('.'), ...path, field, at]);
    }
  };
  check(spec, [], ['imagePullSecrets', 'hostAliases']);
  for (const list of ['initContainers', 'containers']) {
    for (const [at, container] of itemsOf(spec, list).entries()) check(container, [list, at], ['env', 'ports']);
  }
  return object;
}
