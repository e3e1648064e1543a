import { hash } from 'node:crypto';
import { access, constants } from 'node:fs/promises';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Registry, WriteRequest } from '../../store/index.ts';
import { identityOf, type TimeSpan } from '../../store/internal.ts';
import { unreadable } from '../manifests/text.ts';
import { arrivalsOfEvent, timesOf } from './from-event.ts';
import { type AuditSource, readLog } from './log-file.ts';
import { RecordedKinds } from './recorded.ts';
import type { LogEntry } from './splitter.ts';
import { eventIn } from './vendors.ts';

const STORED_TOGETHER = 16_384;
/** How many requests are remembered before they are compared with the history. Each takes about 100 bytes. */
const MATCHED_TOGETHER = 1_000_000;

/** What `importAuditLog` takes. */
export interface AuditImportOptions {
  onProgress?: (progress: { phase: 'reading' | 'matching'; file: string; lines: number }) => void;
  signal?: AbortSignal | undefined;
}

/** What an import found. A line is one entry of a log, however it is laid out. The next four counts add up to `lines`. */
export interface AuditImportReport {
  lines: number;
  /** Writes that name the user of a recorded change. */
  matched: number;
  /** Writes that were kept, but fit no recorded change, or fit one together with another user's. */
  unmatched: number;
  /** Reads, failures, dry runs, repeated lines, other logs, unrecorded kinds, and writes from before history begins. */
  passedOver: number;
  unreadable: number;
  /** Where the first entry that could not be read begins. */
  firstUnreadable?: { file: string; line: number };
  /** How many requests the registry did not have yet. */
  added: number;
}

/** A line that was kept. One that deletes a collection has several requests. */
interface KeptLine {
  isMatched: boolean;
}

/**
 * Reads native, EKS, GKE or AKS audit logs, so that the changes of their time get a `user`. The logs may overlap, and
 * come in any order. Importing one again changes nothing.
 */
export async function importAuditLog(
  registry: Registry,
  sources: AuditSource | readonly AuditSource[],
  options: AuditImportOptions = {},
): Promise<AuditImportReport> {
  const all: AuditSource[] = Array.isArray(sources) ? sources : [sources as AuditSource];
  for (const path of all.filter((source) => typeof source === 'string')) {
    await access(path, constants.R_OK).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  }
  const kinds = await RecordedKinds.read(registry, options.signal);
  if (kinds.isEmpty) {
    const advice = 'Check --prefix, or run `annals mirror` first.';
    throw new AnnalsError(
      'REFUSED',
      `No cluster has been mirrored into ${registry.prefix}, so there are no changes to name. ${advice}`,
    );
  }
  const { oldest } = await registry.journal.status(options);
  const importer = new Importer(registry, kinds, oldest.rev > 0 ? Date.parse(oldest.time ?? '') : 0, options);
  for (const source of all) await importer.read(source);
  return importer.finish();
}

function fingerprintOf(request: WriteRequest): string {
  return hash('sha1', identityOf(request), 'binary').slice(0, 10);
}

function widened(span: TimeSpan | undefined, time: number): TimeSpan {
  return { from: Math.min(span?.from ?? time, time), to: Math.max(span?.to ?? time, time) };
}

class Importer {
  readonly #registry: Registry;
  readonly #kinds: RecordedKinds;
  readonly #oldest: number;
  readonly #options: AuditImportOptions;
  readonly #report: AuditImportReport = { lines: 0, matched: 0, unmatched: 0, passedOver: 0, unreadable: 0, added: 0 };
  readonly #unstored: WriteRequest[] = [];
  readonly #kept = new Map<string, KeptLine>();
  #keptSpan: TimeSpan | undefined;
  #file = '';
  #fileSpan: TimeSpan | undefined;

  /** Requests from before `oldest`, in milliseconds, have no change left to name. */
  constructor(registry: Registry, kinds: RecordedKinds, oldest: number, options: AuditImportOptions) {
    this.#registry = registry;
    this.#kinds = kinds;
    this.#oldest = oldest;
    this.#options = options;
  }

  async read(source: AuditSource): Promise<void> {
    const { onProgress, signal } = this.#options;
    this.#file = typeof source === 'string' ? source : 'standard input';
    this.#fileSpan = undefined;
    for await (const entries of readLog(source, this.#file, signal)) {
      for (const entry of entries) this.#count(entry);
      onProgress?.({ phase: 'reading', file: this.#file, lines: this.#report.lines });
      if (this.#unstored.length >= STORED_TOGETHER) await this.#store();
      if (this.#kept.size >= MATCHED_TOGETHER) await this.finish();
    }
    await this.#store();
    if (this.#fileSpan) await this.#registry.internals.requests.markHeard(this.#fileSpan, { signal });
  }

  /** Finds which of the lines so far name a change. */
  async finish(): Promise<AuditImportReport> {
    const { onProgress, signal } = this.#options;
    await this.#store();
    onProgress?.({ phase: 'matching', file: this.#file, lines: this.#report.lines });
    const onMatch = (request: WriteRequest): void => {
      const line = this.#kept.get(fingerprintOf(request));
      if (!line || line.isMatched) return;
      line.isMatched = true;
      this.#report.matched++;
      this.#report.unmatched--;
    };
    if (this.#keptSpan) await this.#registry.internals.requests.findMatches(this.#keptSpan, onMatch, { signal });
    this.#kept.clear();
    this.#keptSpan = undefined;
    return this.#report;
  }

  #count(entry: LogEntry): void {
    const outcome = this.#take(entry);
    this.#report.lines++;
    this.#report[outcome]++;
    if (outcome === 'unreadable') this.#report.firstUnreadable ??= { file: this.#file, line: entry.line };
  }

  #take(entry: LogEntry): 'unmatched' | 'passedOver' | 'unreadable' {
    const event = entry.type === 'json' ? eventIn(entry.value) : entry.type === 'text' ? 'other' : undefined;
    if (event === 'other') return 'passedOver';
    const times = event && timesOf(event);
    if (!times) return 'unreadable';
    this.#fileSpan = widened(this.#fileSpan, times.ended);
    const line: KeptLine = { isMatched: false };
    const known = this.#kept.size;
    for (const arrival of times.ended < this.#oldest ? [] : arrivalsOfEvent(event)) {
      const request = this.#kinds.file(arrival);
      const fingerprint = request && fingerprintOf(request);
      if (!fingerprint || this.#kept.has(fingerprint)) continue;
      this.#kept.set(fingerprint, line);
      this.#unstored.push(request);
      this.#keptSpan = widened(this.#keptSpan, request.ended);
    }
    return this.#kept.size > known ? 'unmatched' : 'passedOver';
  }

  async #store(): Promise<void> {
    const { signal } = this.#options;
    const { requests } = this.#registry.internals;
    const fresh = await requests.unknown(this.#unstored.splice(0), { signal });
    if (fresh.length === 0) return;
    this.#report.added += fresh.length;
    await requests.add(fresh, { signal }).catch(async (error: unknown) => {
      if (!hasCode(error, 'NO_SPACE') || !(await this.#registry.journal.status({ signal })).archive) throw error;
      // etcd may drop the requests that the archive has, which makes room.
      await this.#registry.journal.archive({ signal });
      await requests.add(await requests.unknown(fresh, { signal }), { signal });
    });
  }
}
