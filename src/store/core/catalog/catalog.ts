import { abortable, shareRuns } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import { builtInDefinitions } from '../../../keys/built-in.ts';
import { Collection } from '../../../keys/collection.ts';
import type { RecordSource } from '../../../keys/definition.ts';
import type { Definition, Filter, Key } from '../../../keys/index.ts';
import { ANY, parsePath } from '../../../keys/path.ts';
import type { Etcd, TimeLimits } from '../etcd/client.ts';
import { type Check, getRange, jsonBytes, type Kv, type Op, under } from '../etcd/types.ts';
import type { Layout } from '../layout.ts';
import { checkAgainst, definitionFrom, describe, type Descriptor, refusedDefinition } from './descriptor.ts';
import {
  createFormat,
  type FirstKeys,
  parseBookkeeping,
  parseFormat,
  RECOVERING,
  type RegistryFormat,
} from './format.ts';
import { nearestRoot } from './suggest.ts';

/** A collection that the registry knows. */
export interface CollectionInfo {
  root: string;
  segments: readonly string[];
  version: number;
  encrypted: boolean;
  builtIn: boolean;
}

const builtIns = new Set(builtInDefinitions);

export function isBuiltIn(definition: Definition): boolean {
  return builtIns.has(definition.narrows ?? definition);
}

/** The prefix's format and collections, as last read. Writes check that they are still current. */
export class Catalog {
  /** Undefined until something has been written under the prefix. */
  format: RegistryFormat | undefined;
  /** A condition for writes, which holds for as long as this catalog is current. */
  check: Check;
  /** Lets an import use a prefix that it has not finished. */
  importer = false;
  /** The processes that copy records from other systems. Only built-in collections declare one. */
  readonly sources: readonly RecordSource[] = [...new Set(builtInDefinitions.flatMap(({ source }) => source ?? []))];
  readonly refresh = shareRuns(() => this.load());
  readonly #etcd: Etcd;
  readonly layout: Layout;
  readonly #firstKeys: FirstKeys;
  readonly #given: Definition[];
  #descriptors = new Map<string, Descriptor>();
  #definitions = new Map<string, Definition>();
  #listed: readonly Definition[] = [];
  #admitted = new WeakSet<Definition>();
  readonly #admitting = new Map<Definition | undefined, Promise<void>>();

  constructor(etcd: Etcd, layout: Layout, given: readonly Filter[], firstKeys: FirstKeys) {
    this.#firstKeys = firstKeys;
    this.#etcd = etcd;
    this.layout = layout;
    this.#given = given.flatMap(({ definition }) => definition ?? []);
    this.check = { key: layout.format, is: 'rev', value: -1 };
  }

  async load(timing?: TimeLimits): Promise<void> {
    const { wire } = this.#etcd;
    const ops = [{ get: this.layout.format }, getRange(under(this.layout.descriptors)), { get: this.layout.archive }];
    const { results } = await this.#etcd.read(ops, timing);
    const stored = results[0]!.kvs[0];
    const format = stored && parseFormat(stored);
    if (format?.importing && !this.importer) {
      const work = format.importing === RECOVERING ? 'A recovery from an archive' : 'An import';
      throw new AnnalsError('REFUSED', `${work} into ${this.layout.prefix} is unfinished. Run it again to finish it.`);
    }
    const offset = format?.offset ?? 0;
    const rev = stored ? stored.rev - wire.offset + offset : 0;
    wire.offset = offset;
    this.format = format;
    const [archive] = results[2]!.kvs;
    this.#etcd.archiveLocation = archive && parseBookkeeping<{ location: string }>(archive).location;
    if (rev === this.check.value) return;
    this.check = { key: this.layout.format, is: 'rev', value: rev };
    const descriptors = results[1]!.kvs.map((kv) => parseBookkeeping<Descriptor>(kv));
    const definitions = [...descriptors.map(definitionFrom), ...builtInDefinitions, ...this.#given];
    this.#descriptors = new Map(descriptors.map((descriptor) => [descriptor.root, descriptor]));
    this.#definitions = new Map(definitions.map((definition) => [definition.root, definition]));
    this.#listed = [...this.#definitions.values()];
    this.#admitted = new WeakSet();
  }

  /** Catches up with a format key that was just read. It returns true if that read's revisions are now wrong. */
  async notice(format: Kv | undefined): Promise<boolean> {
    const { offset } = this.#etcd.wire;
    if ((format?.rev ?? 0) !== this.check.value) await this.refresh();
    return offset !== this.#etcd.wire.offset;
  }

  /** The array stays the same until the collections change. */
  get definitions(): readonly Definition[] {
    return this.#listed;
  }

  sourceNamed(owner: string): RecordSource | undefined {
    return this.sources.find(({ name }) => name === owner);
  }

  get descriptors(): Descriptor[] {
    return [...this.#descriptors.values()];
  }

  /** Whether some program has stored a later version of this collection, and so may have written records of it. */
  hasNewer({ root, version }: Definition): boolean {
    return (this.#descriptors.get(root)?.version ?? 0) > version;
  }

  /** The collection that a path lies in. */
  definitionOf(path: string): Definition | undefined {
    for (let slash = path.indexOf('/'); slash !== -1; slash = path.indexOf('/', slash + 1)) {
      const definition = this.#definitions.get(path.slice(0, slash));
      if (definition) return definition;
    }
    return this.#definitions.get(path);
  }

  /** The collections that a pattern reaches into. Fails, with a suggestion, if there are none. */
  async reachedBy(pattern: readonly string[], signal?: AbortSignal): Promise<Definition[]> {
    const reached = (): Definition[] =>
      this.definitions.filter(({ root }) =>
        root.split('/').every((segment, index) => [undefined, ANY, segment].includes(pattern[index])),
      );
    if (!this.definitionOf(pattern.join('/'))) await abortable(this.refresh(), signal);
    if (reached().length > 0) return reached();
    const roots = [...this.#definitions.keys()].sort();
    const nearest = nearestRoot(pattern, roots);
    const hint = nearest ? `Did you mean ${nearest}?` : `The collections are: ${roots.join(', ')}.`;
    throw new AnnalsError('INVALID', `No collection is known for the path ${pattern.join('/')}. ${hint}`);
  }

  /** The key that a full path names. The result is a promise only if the collection is not known yet. */
  keyOf(target: Key | string, signal?: AbortSignal): Key | Promise<Key> {
    if (typeof target !== 'string' && target?.segments) return target;
    const path = String(target);
    const known = this.definitionOf(path);
    if (known) return new Collection(known).parse(path);
    const pattern = parsePath(path);
    const escaped = pattern.join('/');
    const parse = (): Key => {
      const definition = this.definitionOf(escaped);
      if (definition) return new Collection(definition).parse(path);
      throw new AnnalsError(
        'INVALID',
        `${JSON.stringify(path)} is not the path of one record. List it to see its keys.`,
      );
    };
    return this.definitionOf(escaped) ? parse() : this.reachedBy(pattern, signal).then(parse);
  }

  /** Whether the catalog already has all that a write needs. Bookkeeping passes no definition. */
  admits(definition: Definition | undefined, owned = false): boolean {
    if (!this.format || (owned && !this.format.owned)) return false;
    return !definition || definition.described === true || isBuiltIn(definition) || this.#admitted.has(definition);
  }

  /** Stores what a write needs first: the format, its collection's descriptor, or the mark that owners exist. */
  async admit(definition?: Definition, owned = false): Promise<void> {
    while (!this.admits(definition, owned)) {
      let running = this.#admitting.get(definition);
      if (!running) {
        running = this.#admitOnce(definition, owned).finally(() => this.#admitting.delete(definition));
        this.#admitting.set(definition, running);
      }
      await running;
    }
  }

  async #admitOnce(definition: Definition | undefined, owned: boolean): Promise<void> {
    const ours = definition && !definition.described && !isBuiltIn(definition) ? definition : undefined;
    const descriptor = ours && describe(ours.narrows ?? ours);
    const store: Op[] = [];
    if (descriptor && this.#isNew(descriptor)) {
      store.push({ put: this.layout.descriptors + descriptor.root, value: jsonBytes(descriptor) });
    } else if (ours) this.#admitted.add(ours);
    if (this.admits(definition, owned)) return;
    if (this.format) {
      const format: RegistryFormat = owned ? { ...this.format, owned } : this.format;
      store.push({ put: this.layout.format, value: jsonBytes(format) });
      await this.#etcd.txn({ checks: [this.check], success: store });
    } else await createFormat(this.#etcd, this.layout, this.#firstKeys);
    await this.refresh();
  }

  /** Whether the descriptor has yet to be stored. It throws if the descriptor conflicts with a stored one. */
  #isNew(descriptor: Descriptor): boolean {
    const { root } = descriptor;
    const stored = this.#descriptors.get(root);
    if (stored) {
      checkAgainst(descriptor, stored);
      return descriptor.version > stored.version;
    }
    const rival = [...builtInDefinitions, ...this.#descriptors.values()].find(
      (other) => `${other.root}/`.startsWith(`${root}/`) || root.startsWith(`${other.root}/`),
    );
    if (!rival) return true;
    throw refusedDefinition(
      root,
      `its paths overlap those of ${rival.root}. Use another name, or that one's withSchema`,
    );
  }
}
