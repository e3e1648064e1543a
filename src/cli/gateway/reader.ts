import { once } from '../../async/index.ts';
import type { Client } from '../../client/client.ts';
import type { ListResult, Status, Withholding } from '../../client/types.ts';
import { AnnalsError, unlessForbidden } from '../../errors/index.ts';
import { builtInDefinitions } from '../../keys/built-in.ts';
import { Collection } from '../../keys/collection.ts';
import type { Definition, Selection } from '../../keys/index.ts';
import { parsePath } from '../../keys/path.ts';
import type { CollectionInfo, ListOptions, ListSummary, RegistryStatus } from '../../store/index.ts';
import type { Asked, Reader, TextQuery } from '../records/reader.ts';
import { note } from '../terminal/output.ts';
import { commandName } from '../terminal/text.ts';
import { type Cursors, reworded, withMasksRemembered } from './translation.ts';
import { watchByRevision } from './watch.ts';

const PAGE = 2000;

/** A gateway that has answered, and what it has said of the registry and the user. */
interface Gateway {
  client: Client;
  /** Its address, as the user gave it. */
  server: string;
  status: Status;
  cursors: Cursors;
}

/** The collections that the user may see. The built-in ones are no secret, and the names of kinds resolve through them. */
function collectionsOf({ collections }: Status): CollectionInfo[] {
  const others = builtInDefinitions
    .filter(({ root }) => collections.every((seen) => seen.root !== root))
    .map(({ root, segments, version, encrypted }) => ({ root, segments, version, encrypted, builtIn: true }));
  return [...collections, ...others];
}

/** Reads a registry through a gateway. `signal` ends the calls that take none of their own. */
export function readerThrough({ client, server, status, cursors }: Gateway, signal: AbortSignal): Reader {
  const collections = collectionsOf(status);
  const { name: caller, secrets } = status.caller;
  const said = new Set<string>();

  function sayOnce(sentence: string): void {
    if (!said.has(sentence)) note(sentence);
    said.add(sentence);
  }

  function fail(error: unknown): never {
    throw reworded(error, server);
  }

  /** An entry, an event or a difference as a registry would give it. */
  function received<T extends object>(record: T): T {
    const { withheld, cursor } = record as Withholding & { cursor?: string };
    if (withheld) sayOnce(`Secret values are withheld, because ${caller} may not read them.`);
    return withMasksRemembered(cursor === undefined ? record : { ...record, cursor: cursors.shown(cursor) });
  }

  /** The options of a read as the gateway takes them. */
  function sent<T extends TextQuery & { after?: string }>(selection: Selection, options: T): T & { masked: true } {
    const isSecret = ({ root, encrypted }: CollectionInfo): boolean =>
      encrypted && `${String(selection)}/`.startsWith(`${root}/`);
    if (options.where?.length && !secrets && collections.some(isSecret)) {
      sayOnce(`--where never matches a value that is withheld from ${caller}.`);
    }
    return { ...options, ...(options.after !== undefined && { after: cursors.sent(options.after) }), masked: true };
  }

  async function* pages(selection: Selection, options: Asked<ListOptions>): AsyncGenerator<ListResult> {
    let { after, limit: wanted = Infinity } = options;
    do {
      const asked = sent(selection, { ...options, after, limit: Math.min(wanted, PAGE) });
      const page = await client.list<unknown>(selection, asked).catch(fail);
      after = page.next && cursors.shown(page.next);
      wanted -= page.items.length;
      const ending = after === undefined ? {} : { next: after };
      yield { ...page, items: page.items.map(received), cursor: cursors.shown(page.cursor), ...ending };
    } while (after !== undefined && wanted > 0);
  }

  return {
    collections: async () => collections,
    async checkKey(path) {
      const escaped = `${parsePath(path).join('/')}/`;
      const collection = collections.find(({ root }) => escaped.startsWith(`${root}/`));
      if (collection) return new Collection(collection as Partial<Definition> as Definition).parse(path);
      const message = `${JSON.stringify(path)} is not the path of one record. List it to see its keys.`;
      throw new AnnalsError('INVALID', message);
    },
    async get(path, options) {
      const entry = await client.get(path, { ...options, masked: true }).catch(fail);
      return entry && received(entry);
    },
    async list(selection, options) {
      let result: ListResult | undefined;
      for await (const page of pages(selection, options)) {
        const { items = [], invalid = [] } = result ?? {};
        result = { ...page, items: [...items, ...page.items], invalid: [...invalid, ...page.invalid] };
      }
      return result!;
    },
    scan(selection, options) {
      const scan = {
        summary: undefined as ListSummary | undefined,
        async *[Symbol.asyncIterator](): AsyncGenerator<ListResult['items'][number]> {
          for await (const { items, next: _next, ...summary } of pages(selection, options)) {
            if (scan.summary) scan.summary.invalid.push(...summary.invalid);
            else scan.summary = summary;
            yield* items;
          }
        },
      };
      return scan;
    },
    async *history(selection, options) {
      try {
        for await (const event of client.history<unknown>(selection, sent(selection, options))) yield received(event);
      } catch (error) {
        fail(error);
      }
    },
    async *watch(selection, options, listener) {
      try {
        const revisions = watchByRevision(client, selection, sent(selection, options), listener);
        for await (const events of revisions) yield events.map(received);
      } catch (error) {
        fail(error);
      }
    },
    async diff(selection, { onChange, ...options }) {
      const result = await client.diff<unknown>(selection, sent(selection, options)).catch(fail);
      const changes = result.changes.map(received);
      for (const change of changes) await onChange?.(change);
      return { ...result, changes: onChange ? [] : changes };
    },
    resolve: (options) => client.resolve(options).then(received, fail),
    staleness: (selection, options) => client.staleness(selection, options).catch(fail),
    async coverage(selection, { at, ...options }) {
      return client.coverage(selection, { ...options, ...(at instanceof Date ? { at } : { rev: at }) }).catch(fail);
    },
    unnamed: async (options) =>
      (await client.coverage('', { ...options, since: options.since ?? 0 }).catch(fail)).unnamed,
    async missingNamespace(namespace, { at, ...options }) {
      const asked = { ...options, ...(at instanceof Date ? { at } : { rev: at }) };
      const coverage = await client.coverage({ path: '', namespace }, asked).catch(fail).catch(unlessForbidden);
      return coverage?.missingNamespace;
    },
    kinds: once(() => client.kinds({ signal }).catch(fail)),
    mirror: () => client.mirror({ signal }).catch(fail),
    async report() {
      const answer = await client.report({ signal }).catch(fail).catch(unlessForbidden);
      if (!answer) return { limited: status };
      const { endpoints, ...full } = answer;
      return { full: full as unknown as RegistryStatus, endpoints };
    },
    async why(path, { command: _command, ...options }) {
      const answer = await client.why(path, options).catch(fail);
      // An undo needs etcd, so it cannot name this gateway as other suggestions do.
      for (const suspect of answer.suspects) suspect.undo &&= suspect.undo.replace(/^annals/, commandName);
      return answer;
    },
    timeline: (path, options) => client.timeline(path, options).catch(fail),
  };
}
