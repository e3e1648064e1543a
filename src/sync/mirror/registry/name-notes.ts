import type { KindInfo, PrinterColumn } from '../../../events/index.ts';
import { kindNotes } from '../../../insight/kinds.ts';
import type { RestMapping } from '../../../k8s/index.ts';
import { pathOfKind } from '../../../kinds/index.ts';
import { fullNameOf } from '../../../query/index.ts';
import type { Pipeline } from './pipeline.ts';

/** Anyone who may install a definition chooses these, and a note has a limit. */
const MOST_SHORT_NAMES = 20;

/** Writes the notes from which readers learn the names and columns of kinds, with no cluster at hand. */
export class NameNotes {
  readonly #pipeline: Pipeline;
  readonly #kinds: Map<string, KindInfo>;
  /** What this leader has stored in each note, or found there, as JSON. */
  readonly #stored = new Map<string, string>();

  constructor(pipeline: Pipeline, met: readonly KindInfo[], stored: ReadonlyMap<string, unknown>) {
    this.#pipeline = pipeline;
    this.#kinds = new Map(met.map((kind) => [fullNameOf(kind), kind]));
    for (const [note, value] of stored) this.#stored.set(note, JSON.stringify(value));
  }

  /** Every kind that a mirror has met. */
  get met(): KindInfo[] {
    return [...this.#kinds.values()];
  }

  /** Stores the names of kinds, and the order in which the cluster prefers its groups. Earlier kinds are kept. */
  update(mappings: readonly (RestMapping & Pick<KindInfo, 'gone'>)[], groups: readonly string[]): void {
    for (const mapping of mappings) {
      const { kind, group, version, resource, singular, namespaced, gone } = mapping;
      const names = {
        kind,
        group,
        version,
        resource,
        singular,
        shortNames: mapping.shortNames?.slice(0, MOST_SHORT_NAMES),
      };
      this.#setKind({
        ...names,
        gone,
        namespaced,
        path: pathOfKind(mapping),
        columns: this.#kinds.get(fullNameOf(mapping))?.columns,
      });
    }
    if (groups.length > 0) this.#set(kindNotes.groups, groups);
  }

  setColumns(name: string, columns: PrinterColumn[]): void {
    const kind = this.#kinds.get(name);
    if (kind) this.#setKind({ ...kind, columns: columns.length > 0 ? columns : undefined });
  }

  #setKind(kind: KindInfo): void {
    this.#kinds.set(fullNameOf(kind), kind);
    this.#set(kindNotes.kind + fullNameOf(kind), kind);
  }

  #set(note: string, value: unknown): void {
    const json = JSON.stringify(value);
    if (this.#stored.get(note) === json) return;
    this.#stored.set(note, json);
    void this.#pipeline.submit({ notes: [[note, value]] });
  }
}
