import { once } from '../../async/index.ts';
import type { Authorship, CascadeOrigin, Interval, WriteRequest } from '../../events/index.ts';
import type { RequestRules } from '../../keys/definition.ts';
import { type Meta, metaOf, parseEnvelope, type StoredRecord } from '../core/codec/envelope.ts';
import type { RecordChange, Revision } from '../journal/format/revision.ts';
import type { ReadParts } from '../journal/read/parts.ts';
import { unheardIn } from './heard.ts';
import { type Author, authorAmong, LONGEST_SKEW_MS, LOOK_BACK_MS, type Sighting } from './match.ts';
import { BlockCache, type RequestQuery, RequestSearch, type SearchOptions } from './search.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'catalog' | 'logger' | 'archived' | 'clock'>;

/** A watch of a registry that has no requests looks again only after this long. */
const QUIET_MS = 2000;
/** A change that is recorded this soon after a review leaves no time for the receiver to stop and start. */
const PROMPT_MS = 1000;
/** How long after its owner's deletion an object may go, and still be taken for part of the cascade. */
const LONGEST_CASCADE_MS = 3_600_000;

/** A change, and what is known of it. */
interface Wanted {
  change: RecordChange;
  sighting: Sighting;
  rules: RequestRules;
}

function valueOf(stored: StoredRecord | undefined): unknown {
  return stored && parseEnvelope(stored.bytes)?.value;
}

/** What a change says of itself, where the mirror stored no evidence: it was found by a list, or by release 0.1.0. */
function evidenceIn({ record, previous }: RecordChange, rules: RequestRules): Meta['evidence'] {
  const { uid, version, deleted } = rules.identify(valueOf(record ?? previous));
  if (!record) return { verb: 'delete', uid, asked: deleted };
  return { verb: record.rev === record.createRev ? 'create' : 'update', uid, to: version };
}

function queriesFor({ sighting: { subject, verb, time, since = time }, rules }: Wanted): RequestQuery[] {
  const subjects = verb === 'delete' ? [subject, ...rules.groupsOf(subject)] : [subject];
  return subjects.map((each) => ({ subject: each, from: since - LOOK_BACK_MS, to: time + LONGEST_SKEW_MS }));
}

function isLateReview({ request }: Author, { verb, time }: Sighting): boolean {
  return request.source === 'admission' && verb !== 'create' && time - request.ended > PROMPT_MS;
}

/** The reviewed request may have been refused, and another user may have repeated it while nothing was listening. */
function hasMissed({ request }: Author, { time }: Sighting, unheard: readonly Interval[] = []): boolean {
  return unheard.some(({ from, to }) => Date.parse(from) < time && Date.parse(to) > request.ended);
}

/** Joins changes with the requests that made them. The journal never changes, so this happens on every read. */
export class Authors {
  readonly #parts: Needs;
  readonly #cache = new BlockCache();
  #quietUntil = 0;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  search(options: SearchOptions): RequestSearch {
    return new RequestSearch(this.#parts, this.#cache, options);
  }

  /** Whether a record may have been written by a request. */
  mayName(path: string): boolean {
    return this.#parts.catalog.definitionOf(path)?.source !== undefined;
  }

  /** Who wrote this version of a record. */
  async of(record: StoredRecord, signal: AbortSignal | undefined): Promise<Authorship | undefined> {
    const change: RecordChange = { path: record.path, record, previous: undefined };
    await this.name([{ own: true, time: '', changes: [change] }], this.search({ signal }));
    return change.authorship;
  }

  /** As {@link name}, for changes that have just happened. */
  async nameLive(revisions: readonly Revision[], signal: AbortSignal | undefined): Promise<void> {
    if (performance.now() < this.#quietUntil) return;
    const search = this.search({ signal });
    await this.name(revisions, search);
    if (!(await search.mayFindAny())) this.#quietUntil = performance.now() + QUIET_MS;
  }

  /** Gives each change whose user is known its `authorship`. `onMatch` is told the requests that were found to fit. */
  async name(
    revisions: readonly Pick<Revision, 'own' | 'time' | 'changes'>[],
    search: RequestSearch,
    onMatch?: (request: WriteRequest) => void,
  ): Promise<void> {
    const hasCandidates = revisions.some(({ changes }) => changes.some(({ path }) => this.mayName(path)));
    if (!hasCandidates || !(await search.mayFindAny())) return;
    const wanted: Wanted[] = [];
    for (const { own, time, changes } of revisions) {
      for (const change of own ? changes : []) {
        const one = this.#describe(change, time);
        if (one) wanted.push(one);
      }
    }
    if (wanted.length === 0) return;
    const queries = wanted.map(queriesFor);
    const found = await search.find(queries.flat());
    const unheard = once(() => unheardIn(this.#parts, { from: 0, to: Infinity }));
    let next = 0;
    const cascading: Wanted[] = [];
    for (const [at, one] of wanted.entries()) {
      const author = authorAmong(found.slice(next, (next += queries[at]!.length)).flat(), one.sighting);
      if (!author || (isLateReview(author, one.sighting) && hasMissed(author, one.sighting, await unheard()))) continue;
      const { user, reason } = author.request;
      one.change.authorship = { user: { ...user, match: author.match }, ...(reason && { reason }) };
      onMatch?.(author.request);
      if (one.sighting.verb === 'delete' && one.rules.isSystem(user.name)) cascading.push(one);
    }
    if (cascading.length > 0) await explainCascades(cascading, search);
  }

  #describe(change: RecordChange, revisionTime: string): Wanted | undefined {
    const { path, record } = change;
    const source = this.#parts.catalog.definitionOf(path)?.source;
    const subject = source?.requests.subjectOf(path);
    if (subject === undefined) return undefined;
    const meta: Meta = record ? metaOf(record.bytes) : (change.stamp ?? {});
    const rules = source!.requests;
    // A reason means that the mirror acted by itself, as when it undid an outside edit.
    const isObserved = meta.cause === 'mirror' && meta.reason === undefined && !meta.firstSeen;
    const evidence = meta.evidence ?? (isObserved ? evidenceIn(change, rules) : undefined);
    if (!evidence) return undefined;
    const { verb, uid, from, to, digest, part, asked } = evidence;
    const time = asked ?? Date.parse(meta.time ?? revisionTime);
    const since = meta.inferred ? Math.min(time, Date.parse(meta.inferred.from)) : evidence.since;
    const isDeduced = meta.inferred !== undefined;
    return { change, rules, sighting: { verb, uid, from, to, digest, part, since, subject, time, isDeduced } };
  }
}

/** Finds, for each object that a controller deleted, the delete of an owner that led to it. */
async function explainCascades(deleted: readonly Wanted[], search: RequestSearch): Promise<void> {
  const leads = deleted.flatMap(({ change, rules, sighting: { time } }) =>
    rules
      .ownersOf(change.path, valueOf(change.record ?? change.previous))
      .map(({ subject, uid, created, isIndirect }) => {
        // An owner that is known only by its name must have been deleted while this object was there.
        const from = Math.max(created, time - LONGEST_CASCADE_MS);
        return { change, rules, uid, time, isIndirect, query: { subject, from, to: time + LONGEST_SKEW_MS } };
      }),
  );
  if (leads.length === 0) return;
  const found = await search.find(leads.map(({ query }) => query));
  const authors = leads.map(({ uid, time, query: { subject, from } }, at) =>
    authorAmong(found[at]!, { verb: 'delete', subject, uid, time, since: from, isDeduced: true }),
  );
  const isPassedOn = ({ uid, rules }: (typeof leads)[number], at: number): boolean =>
    uid !== undefined && rules.isSystem(authors[at]?.request.user.name ?? '');
  const passedOn = new Set(leads.filter(isPassedOn).map(({ change }) => change));
  for (const [at, { change, isIndirect, query }] of leads.entries()) {
    const author = authors[at];
    if (!author || change.authorship!.causedBy || (isIndirect && !passedOn.has(change))) continue;
    const { request, match } = author;
    const causedBy: CascadeOrigin = {
      key: query.subject,
      time: new Date(request.began).toISOString(),
      user: { ...request.user, match },
    };
    change.authorship!.causedBy = causedBy;
  }
}
