import { encodeSegment, NONE } from '../../../keys/index.ts';

export type Labels = Readonly<Record<string, string>>;

/** A pod or a workload: what Services select. */
export interface Member {
  root: 'pod' | 'deployment';
  namespace: string;
  /** A workload's are those of its pod template. */
  labels: Labels;
  /** The escaped segments after the Service's. */
  tail: string;
  /** The workload's name. A Service of that name is the home. */
  workload: string | undefined;
}

/** Sets of names, each filed under a label of a namespace. */
class LabelIndex {
  readonly #sets = new Map<string, Set<string>>();

  get(term: string): ReadonlySet<string> | undefined {
    return this.#sets.get(term);
  }

  add(term: string, name: string): void {
    if (!this.#sets.get(term)?.add(name)) this.#sets.set(term, new Set([name]));
  }

  remove(term: string, name: string): void {
    const names = this.#sets.get(term);
    if (names?.delete(name) && names.size === 0) this.#sets.delete(term);
  }

  /** The term with the fewest names. */
  rarest(terms: string[]): string {
    const size = (term: string): number => this.#sets.get(term)?.size ?? 0;
    return terms.reduce((best, term) => (size(term) < size(best) ? term : best));
  }
}

function termsOf(namespace: string, labels: Labels): string[] {
  return Object.keys(labels).map((name) => `${namespace} ${name}=${labels[name]}`);
}

function selects(selector: Labels, labels: Labels): boolean {
  return Object.keys(selector).every((name) => labels[name] === selector[name]);
}

/** Which Services select which members. Neither direction looks at more than the candidates that share a label. */
export class Placement {
  readonly #services = new Map<string, { selector: Labels; term: string }>();
  /** Each Service under one label of its selector: a member that it selects has that one too. */
  readonly #servicesByLabel = new LabelIndex();
  readonly #members = new Map<string, Member>();
  readonly #membersByLabel = new LabelIndex();

  /** Adds, replaces or removes a member. Returns what {@link pathsOf} now would. */
  setMember(id: string, member: Member | undefined): string[] {
    const old = this.#members.get(id);
    if (old) for (const term of termsOf(old.namespace, old.labels)) this.#membersByLabel.remove(term, id);
    if (!member) {
      this.#members.delete(id);
      return [id];
    }
    this.#members.set(id, member);
    const terms = termsOf(member.namespace, member.labels);
    for (const term of terms) this.#membersByLabel.add(term, id);
    return this.#place(member, terms);
  }

  /** Sets a Service's selector, of which an empty one selects nothing. Returns the members that it gains or loses. */
  setService(namespace: string, name: string, selector: Labels = {}): string[] {
    const key = `${namespace}/${name}`;
    const old = this.#services.get(key);
    if (JSON.stringify(old?.selector ?? {}) === JSON.stringify(selector)) return [];
    if (old) this.#servicesByLabel.remove(old.term, name);
    this.#services.delete(key);
    const terms = termsOf(namespace, selector);
    if (terms.length > 0) {
      const term = this.#servicesByLabel.rarest(terms);
      this.#services.set(key, { selector, term });
      this.#servicesByLabel.add(term, name);
    }
    const changed = new Set(this.#selectedBy(namespace, old?.selector ?? {}));
    for (const id of this.#selectedBy(namespace, selector)) if (!changed.delete(id)) changed.add(id);
    return [...changed];
  }

  /** A member's home, then its aliases. Any other record has one path, which is its id. */
  pathsOf(id: string): string[] {
    const member = this.#members.get(id);
    return member ? this.#place(member, termsOf(member.namespace, member.labels)) : [id];
  }

  #place({ root, namespace, labels, tail, workload }: Member, terms: string[]): string[] {
    const services: string[] = [];
    for (const term of terms) {
      for (const name of this.#servicesByLabel.get(term) ?? []) {
        if (selects(this.#services.get(`${namespace}/${name}`)!.selector, labels)) services.push(name);
      }
    }
    services.sort((a, b) => Number(b === workload) - Number(a === workload) || (a < b ? -1 : 1));
    if (services.length === 0) services.push(NONE);
    return services.map((service) => [root, encodeSegment(namespace), encodeSegment(service), tail].join('/'));
  }

  #selectedBy(namespace: string, selector: Labels): string[] {
    const terms = termsOf(namespace, selector);
    const candidates = terms.length > 0 ? this.#membersByLabel.get(this.#membersByLabel.rarest(terms)) : undefined;
    return [...(candidates ?? [])].filter((id) => selects(selector, this.#members.get(id)!.labels));
  }
}
