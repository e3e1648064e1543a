import { encodeSegment, NONE } from '../../../keys/index.ts';
import { isSameJson } from '../../../text/index.ts';

export type LabelMap = Readonly<Record<string, string>>;

/** A pod or a workload, whose path depends on which Services select it. */
export interface Selectable {
  root: 'pod' | 'deployment';
  namespace: string;
  /** For a workload, the labels of its pod template. */
  labels: LabelMap;
  /** The escaped path segments that follow the Service's segment. */
  tail: string;
  /** The workload's name. A Service with the same name is preferred for the record's home. */
  workload: string | undefined;
}

/** Sets of names, indexed by a namespace and one label. */
class LabelIndex {
  readonly #sets = new Map<string, Set<string>>();

  get(label: string): ReadonlySet<string> | undefined {
    return this.#sets.get(label);
  }

  add(label: string, name: string): void {
    if (!this.#sets.get(label)?.add(name)) this.#sets.set(label, new Set([name]));
  }

  remove(label: string, name: string): void {
    const names = this.#sets.get(label);
    if (names?.delete(name) && names.size === 0) this.#sets.delete(label);
  }

  /** The label with the fewest names. */
  rarest(keys: string[]): string {
    const size = (label: string): number => this.#sets.get(label)?.size ?? 0;
    return keys.reduce((best, label) => (size(label) < size(best) ? label : best));
  }
}

function indexKeysOf(namespace: string, labels: LabelMap): string[] {
  return Object.keys(labels).map((name) => `${namespace} ${name}=${labels[name]}`);
}

function selects(selector: LabelMap, labels: LabelMap): boolean {
  return Object.keys(selector).every((name) => labels[name] === selector[name]);
}

/** Tracks which Services select which pods and workloads. A lookup visits only candidates that share a label. */
export class Placement {
  readonly #services = new Map<string, { selector: LabelMap; label: string }>();
  /** Each Service is indexed by just one label of its selector, since everything that it selects has that label. */
  readonly #servicesByLabel = new LabelIndex();
  readonly #selectables = new Map<string, Selectable>();
  readonly #selectablesByLabel = new LabelIndex();

  /** Adds, replaces or removes a pod or workload. Returns its new paths, as {@link pathsOf} does. */
  setSelectable(id: string, selectable: Selectable | undefined): string[] {
    const old = this.#selectables.get(id);
    if (old && selectable && isSameJson(old.labels, selectable.labels)) {
      this.#selectables.set(id, selectable);
      return this.pathsOf(id);
    }
    if (old) for (const label of indexKeysOf(old.namespace, old.labels)) this.#selectablesByLabel.remove(label, id);
    if (!selectable) {
      this.#selectables.delete(id);
      return [id];
    }
    this.#selectables.set(id, selectable);
    const keys = indexKeysOf(selectable.namespace, selectable.labels);
    for (const label of keys) this.#selectablesByLabel.add(label, id);
    return this.#place(selectable, keys);
  }

  /** Sets a Service's selector. An empty selector selects nothing. Returns the ids that the Service gains or loses. */
  setService(namespace: string, name: string, selector: LabelMap = {}): string[] {
    const service = `${namespace}/${name}`;
    const old = this.#services.get(service);
    if (JSON.stringify(old?.selector ?? {}) === JSON.stringify(selector)) return [];
    if (old) this.#servicesByLabel.remove(old.label, name);
    this.#services.delete(service);
    const keys = indexKeysOf(namespace, selector);
    if (keys.length > 0) {
      const label = this.#servicesByLabel.rarest(keys);
      this.#services.set(service, { selector, label });
      this.#servicesByLabel.add(label, name);
    }
    const changed = new Set(this.#selectedBy(namespace, old?.selector ?? {}));
    for (const id of this.#selectedBy(namespace, selector)) if (!changed.delete(id)) changed.add(id);
    return [...changed];
  }

  /** The home path of a pod or workload, then its aliases. Any other record has one path, which is its id. */
  pathsOf(id: string): string[] {
    const selectable = this.#selectables.get(id);
    return selectable ? this.#place(selectable, indexKeysOf(selectable.namespace, selectable.labels)) : [id];
  }

  #place({ root, namespace, labels, tail, workload }: Selectable, keys: string[]): string[] {
    const services: string[] = [];
    for (const label of keys) {
      for (const name of this.#servicesByLabel.get(label) ?? []) {
        if (selects(this.#services.get(`${namespace}/${name}`)!.selector, labels)) services.push(name);
      }
    }
    services.sort((a, b) => Number(b === workload) - Number(a === workload) || (a < b ? -1 : 1));
    if (services.length === 0) services.push(NONE);
    return services.map((service) => [root, encodeSegment(namespace), encodeSegment(service), tail].join('/'));
  }

  #selectedBy(namespace: string, selector: LabelMap): string[] {
    const keys = indexKeysOf(namespace, selector);
    const candidates =
      keys.length > 0 ? this.#selectablesByLabel.get(this.#selectablesByLabel.rarest(keys)) : undefined;
    return [...(candidates ?? [])].filter((id) => selects(selector, this.#selectables.get(id)!.labels));
  }
}
