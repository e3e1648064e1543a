import type * as z from 'zod';
import type { Filter } from '../../keys/index.ts';
import { parsePath } from '../../keys/path.ts';
import { type Grant, intersect, type Pattern } from '../access/grant.ts';
import { Presenter, type ValueQuery } from '../access/presenter.ts';
import { permittedSelection, reaches } from '../access/selection.ts';
import type { CostlyRead } from '../answers.ts';
import type { Cluster } from '../cluster.ts';
import type { Connection } from '../environment.ts';
import type { GatewayLimits } from '../options.ts';
import type { Streams } from '../stream/streams.ts';
import type { shapes } from './shapes.ts';

/** A request whose caller is known and whose query is valid. */
export interface Call<Query = unknown> {
  request: Request;
  /** The path that follows the route's name in the URL. */
  pattern: Pattern;
  query: Query;
  grant: Grant;
  cluster: Cluster;
  /** Every cluster that the caller may use. */
  clusters: readonly Cluster[];
  limits: GatewayLimits;
  streams: Streams;
  connection: Connection;
}

/** One method of one route. Both the router and the OpenAPI document are made from these. */
export interface Operation<Query extends z.ZodObject = z.ZodObject> {
  id: string;
  method: 'GET' | 'PUT' | 'DELETE';
  /** The segment after `/v1/`. */
  route: string;
  /** What may follow it: one record's path, any path or none, or nothing. */
  takes: 'key' | 'selection' | 'nothing';
  summary: string;
  query: Query;
  /** Request headers, each with its description. */
  headers?: Record<string, string>;
  returns: keyof typeof shapes;
  /** The response is an event stream, and holds no place among the limited requests. */
  streams?: true;
  handle(call: Call<z.output<Query>>): Promise<Response>;
}

/** Declares an operation, with its handler's query typed by its schema. */
export function operation<Query extends z.ZodObject>(declaration: Operation<Query>): Operation {
  return declaration as unknown as Operation;
}

/** What a request may read, and how it is to be shown. */
export interface Reading {
  selection: (Filter | string)[];
  presenter: Presenter;
  /** Whether the selection could hold records under this path. */
  touches: (path: string) => boolean;
}

/** Narrows a request's selection to its caller's permissions. `future` is for streams. */
export async function readingOf(
  { pattern, query, grant, cluster }: Call<{ path?: string[]; namespace?: string } & ValueQuery>,
  future = false,
): Promise<Reading> {
  const { path: more = [], namespace } = query;
  // With further paths, an empty one in the URL adds nothing.
  const patterns = [...(pattern.length > 0 || more.length === 0 ? [pattern] : []), ...more.map(parsePath)];
  const collections = await cluster.collections();
  const touches = (path: string): boolean =>
    patterns.some((each) => {
      const common = intersect(each, path.split('/'));
      return common !== undefined && collections.some((collection) => reaches(common, collection, namespace));
    });
  const selection = permittedSelection(grant, collections, { patterns, namespace }, future);
  return { selection, presenter: new Presenter(grant, collections, query), touches };
}

/** Answers a costly read in its turn. Requests that ask the same, and would be shown the same, share the work. */
export async function answer(
  kind: CostlyRead,
  call: Parameters<typeof readingOf>[0],
  work: (reading: Reading, signal: AbortSignal) => Promise<Buffer<ArrayBuffer>>,
): Promise<Response> {
  const reading = await readingOf(call);
  const paths = reading.selection.map((part) => (typeof part === 'string' ? part : part.path));
  const key = JSON.stringify([paths, call.query, reading.presenter.identity]);
  return call.cluster.answers.respond(kind, key, call, (signal) => work(reading, signal));
}
