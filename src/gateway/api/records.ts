import * as z from 'zod';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Key } from '../../keys/index.ts';
import { matchesPattern } from '../../keys/path.ts';
import { type Entry, limits, type Point } from '../../store/index.ts';
import { notFound } from '../../store/internal.ts';
import { hiddenParts } from '../access/hidden.ts';
import { Presenter } from '../access/presenter.ts';
import { permittedSelection } from '../access/selection.ts';
import { invalid, RequestError } from '../problem.ts';
import { readBody } from './body.ts';
import { type ApiCall, checkReached, operation } from './operation.ts';
import { asOf, changing, exclusive, masked, trimming, whole, withField } from './parameters.ts';
import { json } from './responses.ts';

/** Compression, here or in a proxy, marks an ETag as weak. The revision in a weak tag is still exact. */
const TAG = /^(?:W\/)?"?(\d{1,15})"?$/;

const PRECONDITIONS = {
  'If-Match': 'Only if the record is at this revision, or with * if it exists. Otherwise 412.',
  'If-None-Match': 'With *, only if the record does not exist. Otherwise 412.',
};

async function keyOf({ pattern, grant, cluster }: ApiCall): Promise<Key> {
  const path = pattern.join('/');
  if (!grant.allows(path)) throw grant.outside(path);
  if (!grant.unlimited) permittedSelection(grant, await cluster.collections(), { patterns: [pattern] });
  return cluster.registry.key(path);
}

/** Whether a record is secret. A single record may be encrypted even if its collection is not. */
async function holdsSecret({ cluster, request }: ApiCall, key: Key): Promise<boolean> {
  if (key.definition.encrypted) return true;
  try {
    return (await cluster.registry.get(key, { signal: request.signal }))?.encrypted === true;
  } catch (error) {
    // An unreadable record must stay writable so that it can be repaired, unless it is encrypted with a missing key.
    if (hasCode(error, 'NO_KEY', 'INVALID', 'CORRUPT')) return error.code === 'NO_KEY';
    throw error;
  }
}

async function writableKeyOf(call: ApiCall, verb: 'put' | 'delete'): Promise<Key> {
  const { grant } = call;
  if (grant.access !== 'write') {
    const needs =
      'Writing needs a token or a group with write access, or a gateway that runs with --write. Under --authorize, RBAC must permit it too';
    throw new AnnalsError('FORBIDDEN', `${grant.name} may only read. ${needs}.`);
  }
  const key = await keyOf(call);
  if (!grant.mayWrite(verb, key.path)) throw new AnnalsError('FORBIDDEN', `${grant.name} may not ${verb} ${key.path}.`);
  if (grant.mayWriteSecrets(key.path) || !(await holdsSecret(call, key))) return key;
  throw new AnnalsError(
    'FORBIDDEN',
    `${grant.name} may not change ${key.path}: that takes the permission for secrets.`,
  );
}

/** The error for a record that is not there. It says so if the record's kind was not recorded. */
async function absenceOf({ cluster, grant, request }: ApiCall, key: Key, at: Point | undefined): Promise<AnnalsError> {
  // In an earlier namespace, a record that was there must get the same answer as one that was not.
  const isOver = (path: string): boolean => matchesPattern(path.split('/'), key.path);
  const earlier = hiddenParts(grant, isOver, at).find(({ to }) => to !== undefined);
  if (earlier)
    return new AnnalsError('FORBIDDEN', `${grant.name} may not read ${key.path} at that point: ${earlier.reason}.`);
  const [lacking] = await cluster.registry.unrecorded(key, { at, signal: request.signal });
  if (!lacking) return notFound(key.path);
  return new AnnalsError(
    'NOT_FOUND',
    `There is no record of ${key.path}, which ${lacking.partial ? 'may not have been' : 'was not'} recorded: ${lacking.reason}.`,
  );
}

function entryResponse(entry: Entry, presenter: Presenter, status = 200): Response {
  // A caller may write over a record that it may not read, such as one of an earlier namespace.
  return json(presenter.record(entry) ?? { ...entry, value: null, withheld: true }, {
    status,
    headers: { etag: `"${entry.rev}"` },
  });
}

interface Precondition {
  /** The header that states the precondition, if it came from a header. */
  header?: keyof typeof PRECONDITIONS;
  rev?: number;
  exists?: true;
}

function preconditionOf({ request, query }: ApiCall<{ rev?: number; force?: boolean }>): Precondition {
  const [match, noneMatch] = [request.headers.get('if-match'), request.headers.get('if-none-match')];
  if (match === null && noneMatch === null) return { rev: query.rev };
  const header = match === null ? 'If-None-Match' : 'If-Match';
  if (query.rev !== undefined || query.force || (match !== null && noneMatch !== null)) {
    throw invalid(header, 'Give only one of If-Match, If-None-Match, rev and force.');
  }
  if (noneMatch === '*') return { header, rev: 0 };
  if (match === '*') return { header, exists: true };
  const rev = TAG.exec(match ?? '')?.[1];
  if (rev !== undefined) return { header, rev: Number(rev) };
  throw invalid(header, match === null ? 'A write takes only * here.' : 'Give one ETag, such as "42", or *.');
}

/** Runs a write. If a precondition from a header fails, the status is 412, as HTTP requires. */
async function withPrecondition<T>({ header }: Precondition, write: () => Promise<T>): Promise<T> {
  try {
    return await write();
  } catch (error) {
    if (!header || !hasCode(error, 'CONFLICT', 'NOT_FOUND', 'ALREADY_EXISTS')) throw error;
    throw new RequestError(error.code, error.message, { status: 412, field: header }, { cause: error });
  }
}

/** `GET /v1/kv/PATH` */
export const getRecord = operation({
  id: 'get',
  method: 'GET',
  route: 'kv',
  takes: 'key',
  summary: 'Read one record. Its ETag is its revision.',
  query: z.strictObject({ ...asOf, ...trimming, masked }).check(exclusive('rev', 'at')),
  headers: { 'If-None-Match': 'Answer 304 if the record is still at this revision.' },
  returns: 'Entry',
  async handle(call) {
    const { request, query, grant, cluster } = call;
    const key = await keyOf(call);
    await checkReached(call, 'rev', query.rev);
    const options = { rev: query.rev, at: query.at, signal: request.signal };
    const read = (): Promise<Entry | undefined> => cluster.registry.get(key, options);
    // A read of the past may have to go through the journal.
    const entry = await ((query.rev ?? query.at) === undefined
      ? read()
      : cluster.answers.inTurn('get', request.signal, read));
    if (!entry || !grant.readablePart(entry)) throw await absenceOf(call, key, query.at ?? query.rev);
    const held = request.headers.get('if-none-match')?.split(',') ?? [];
    if (held.some((tag) => TAG.exec(tag.trim())?.[1] === String(entry.rev))) {
      return new Response(null, { status: 304, headers: { etag: `"${entry.rev}"` } });
    }
    return entryResponse(entry, new Presenter(grant, [key.definition], query));
  },
});

/** `PUT /v1/kv/PATH` */
export const putRecord = operation({
  id: 'put',
  method: 'PUT',
  route: 'kv',
  takes: 'key',
  summary: 'Write one record. The body is its value. Answers 201 if it is new.',
  query: z
    .strictObject({ ...changing, ttl: whole(1, limits.ttl).optional().describe('Seconds that it lives at least.') })
    .check(exclusive('rev', 'force')),
  headers: PRECONDITIONS,
  returns: 'Entry',
  async handle(call) {
    const { request, query, grant, cluster } = call;
    const key = await writableKeyOf(call, 'put');
    const condition = preconditionOf(call);
    const value = await readBody(request, call.limits.bodyBytes);
    // The write gets no signal, so that it reaches a known outcome even if the client has left.
    const options = { ...query, rev: condition.rev, actor: grant.name };
    const verb = condition.exists ? 'replace' : 'put';
    const entry = await withPrecondition(condition, () =>
      withField('body', () => cluster.registry[verb](key, value, options)),
    );
    return entryResponse(entry, new Presenter(grant, [key.definition]), entry.rev === entry.createRev ? 201 : 200);
  },
});

/** `DELETE /v1/kv/PATH` */
export const deleteRecord = operation({
  id: 'delete',
  method: 'DELETE',
  route: 'kv',
  takes: 'key',
  summary: 'Delete one record. If there is none, answers 404, or with force 204.',
  query: z.strictObject(changing).check(exclusive('rev', 'force')),
  headers: { 'If-Match': PRECONDITIONS['If-Match'] },
  returns: 'Deletion',
  async handle(call) {
    const { query, grant, cluster } = call;
    const key = await writableKeyOf(call, 'delete');
    const condition = preconditionOf(call);
    if (condition.rev === 0) throw invalid(condition.header ?? 'rev', 'A delete cannot ask that the record be absent.');
    return withPrecondition(condition, async () => {
      const deleted = await cluster.registry.delete(key, { ...query, rev: condition.rev, actor: grant.name });
      if (!deleted && !query.force) throw notFound(key.path);
      return deleted ? json(deleted) : new Response(null, { status: 204 });
    });
  },
});
