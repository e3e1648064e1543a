import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { Unrecorded } from '../../../events/index.ts';
import type { RecordSource } from '../../../keys/definition.ts';
import { ANY, decodeSegment } from '../../../keys/path.ts';
import type { Point } from '../../../query/index.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { type Coverage, type CoverageInterval, type CoverageSubject, findUnrecorded } from '../../core/coverage.ts';
import { getRange, under } from '../../core/etcd/types.ts';
import type { CallOptions } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import { notesOfSource, sourceStemsOf, stemOf } from '../../core/sources.ts';
import { oldestOf } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'catalog' | 'clock' | 'journalStore' | 'reader'>;

/** What `unrecorded` takes. With none of `at`, `since` and `until`, it asks about the present. */
export interface UnrecordedOptions extends CallOptions {
  /** Ask about one moment: a revision or a time. */
  at?: Point | undefined;
  /** Ask about an interval. With `since: 0`, or only `until`, it starts for each kind when its recording did. */
  since?: Point | undefined;
  until?: Point | undefined;
  /** Ask about only one of the kinds that share a collection, such as `jobs.batch`. */
  kind?: string | undefined;
}

/** What the store reads of a source's settings. */
interface SourceSettings {
  /** False or absent if the source was last run by release 0.1.0, which stored no coverage. */
  hasCoverage?: boolean;
  namespaces?: string[];
  labels?: string;
}

/** The parts of a selection that its source did not record. Collections that users fill themselves are never among them. */
export async function unrecordedIn(
  parts: Needs,
  selector: Selector,
  options: UnrecordedOptions,
): Promise<Unrecorded[]> {
  const { catalog } = parts;
  const { at, since, until, kind, signal } = options;
  if (at !== undefined && (since ?? until) !== undefined) {
    throw new AnnalsError('INVALID', 'Give either at, or since and until.');
  }
  const stems = sourceStemsOf(catalog, selector);
  if (stems.length === 0) return [];
  const source = catalog.sources[0]!;
  const stored = await readCoverage(parts, source, stems, signal);
  const coverage = (stored ?? []).filter((entry) => !kind || !entry.kind || entry.kind === kind);
  const subjects = selector.patterns.flatMap((pattern) => subjectOf(parts, pattern) ?? []);
  const interval = await intervalOf(parts, coverage, options);
  const found = findUnrecorded(subjects, coverage, interval);
  if (found.every(({ partial }) => partial)) return found;

  // Nothing that the source should have recorded was recorded. The selection may still hold what users wrote.
  const recorded = (stored ?? []).filter(({ periods }) => periods.length > 0).map(({ path }) => `${path}/`);
  const selected = new Set(selector.patterns.map((pattern) => stemOf(catalog, pattern)));
  const others = [...selected].filter((stem) => !recorded.some((path) => path.startsWith(`${stem}/`)));
  if (await isInUse(parts, others, (at ?? since ?? until) !== undefined, signal)) {
    return stored && selected.size > 1 ? found.map((one) => ({ ...one, partial: true })) : [];
  }
  return stored ? found : found.map((one) => ({ ...one, reason: `no ${source.name} has run on this prefix` }));
}

function subjectOf({ catalog }: Needs, pattern: string[]): CoverageSubject | undefined {
  const definition = catalog.definitionOf(pattern.join('/'));
  if (!definition?.source) return undefined;
  const { root, segments } = definition;
  const end = root.split('/').length + segments.indexOf('namespace') + 1;
  const namespace = segments.includes('namespace') && pattern[end - 1] !== ANY ? pattern[end - 1] : undefined;
  const path = pattern
    .slice(0, end)
    .join('/')
    .replace(/(\/\*)+$/, '');
  return { pattern, namespace: namespace && decodeSegment(namespace), path };
}

/** The coverage under these stems. Undefined if the source has never run. */
export async function readCoverage(
  parts: Needs,
  source: RecordSource,
  stems: readonly string[],
  signal?: AbortSignal,
): Promise<Coverage[] | undefined> {
  const { etcd, layout } = parts;
  const ranges = stems.map((stem) => getRange(under(layout.notes + source.coverageNotes + stem)));
  const { results } = await etcd.read([{ get: layout.notes + source.settingsNote }, ...ranges], { signal });
  const [note] = results[0]!.kvs;
  if (!note) return undefined;
  const settings = parseBookkeeping<SourceSettings>(note);
  if (!settings.hasCoverage) return coverageOfFirstRelease(parts, source, settings, signal);
  return results.slice(1).flatMap(({ kvs }) => kvs.map((kv) => parseBookkeeping<Coverage>(kv)));
}

/** Release 0.1.0 kept a note on each collection for as long as it recorded it. The note's age is that of the records. */
async function coverageOfFirstRelease(
  parts: Needs,
  source: RecordSource,
  { namespaces = [], labels }: SourceSettings,
  signal: AbortSignal | undefined,
): Promise<Coverage[]> {
  const { etcd, layout, catalog } = parts;
  const prefix = layout.notes + notesOfSource(source).state;
  const { kvs } = await etcd.range(getRange(under(prefix), { keysOnly: true }), { signal });
  const importedThrough = catalog.format?.importedThrough;
  // An import writes the notes anew. The history then tells when the source began, unless its start has been dropped.
  let began = 0;
  if (importedThrough && oldestOf(await parts.journalStore.view(signal)).rev === 0) {
    const roots = catalog.definitions.filter((definition) => definition.source === source).map(({ root }) => root);
    began = (await firstChangeIn(parts, roots, signal)) ?? 0;
  }
  return kvs.flatMap(({ key, createRev }) => {
    const path = key.slice(prefix.length);
    const periods = [{ from: { rev: createRev > (importedThrough ?? 0) ? createRev : began }, labels }];
    const isDivided = namespaces.length > 0 && catalog.definitionOf(path)?.segments.includes('namespace');
    return isDivided ? namespaces.map((namespace) => ({ path, namespace, periods })) : { path, periods };
  });
}

/** Times are compared if both the reader and the coverage give only times. Otherwise revisions are. */
async function intervalOf(
  { reader, clock }: Needs,
  coverage: readonly Coverage[],
  { at, since = at, until = at, signal }: UnrecordedOptions,
): Promise<CoverageInterval> {
  const marks = coverage.flatMap(({ periods }) => periods.flatMap(({ from, to }) => (to ? [from, to] : from)));
  const isFromStart = at === undefined && (since === 0 || (since === undefined && until !== undefined));
  const isTimed =
    marks.every(({ time }) => time) && (isFromStart || typeof since !== 'number') && typeof until !== 'number';
  const place: CoverageInterval['place'] = ({ rev, time }) => (isTimed ? Date.parse(time!) : rev);
  const numberOf = async (point: Point | undefined): Promise<number> => {
    if (!(point instanceof Date)) return point ?? Number.MAX_SAFE_INTEGER;
    return isTimed ? clock.place(point).getTime() : (await reader.resolve({ at: point, signal })).position.rev;
  };
  return { start: isFromStart ? -Infinity : await numberOf(since), end: await numberOf(until), place };
}

/** Whether any of these collections holds a record, or with `orWas`, has changed in the history that etcd holds. */
async function isInUse(parts: Needs, roots: string[], orWas: boolean, signal?: AbortSignal): Promise<boolean> {
  const { etcd, layout } = parts;
  const pages = roots.map((root) => getRange(under(`${layout.keyOf(root)}/`), { keysOnly: true, limit: 1 }));
  const firsts = await Promise.all(pages.map((get) => etcd.range(get, { signal })));
  if (firsts.some(({ kvs }) => kvs.length > 0)) return true;
  return orWas && roots.length > 0 && (await firstChangeIn(parts, roots, signal)) !== undefined;
}

/** The revision of the first change to these collections that etcd holds. */
async function firstChangeIn(
  { journalStore, reader }: Needs,
  roots: readonly string[],
  signal: AbortSignal | undefined,
): Promise<number | undefined> {
  const { state, now } = await journalStore.view(signal);
  const filter = { under: roots, wanted: (path: string) => roots.some((root) => path.startsWith(`${root}/`)) };
  try {
    for await (const revisions of reader.read(state.horizon, now.rev, filter, signal)) {
      const first = revisions.find(({ changes }) => changes.length > 0);
      if (first) return first.rev;
    }
  } catch (error) {
    // Retention overtook the search.
    if (!hasCode(error, 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE')) throw error;
  }
  return undefined;
}
