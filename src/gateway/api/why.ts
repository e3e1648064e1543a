import * as z from 'zod';
import { timeline, why } from '../../insight/index.ts';
import type { ExamineOptions } from '../../insight/options.ts';
import type { Point } from '../../query/index.ts';
import { printJson } from '../../text/index.ts';
import { answer, type ApiCall, checkReached, operation } from './operation.ts';
import { point, whole } from './parameters.ts';

const span = {
  at: point.optional().describe('The moment to ask about: a revision, a time or a duration ago. Default: now.'),
  since: point.optional().describe('Examine everything from this point on.'),
};

/** Queues an examination of the request's object, within what the caller may read. */
async function examine(
  call: ApiCall<{ at?: Point; since?: Point; path?: never }>,
  kind: 'why' | 'timeline',
  work: (path: string, options: ExamineOptions) => Promise<unknown>,
): Promise<Response> {
  const { query, grant, pattern } = call;
  for (const field of ['at', 'since'] as const) await checkReached(call, field, query[field]);
  return answer(kind, call, async (_read, signal) =>
    Buffer.from(printJson(await work(pattern.join('/'), { at: query.at, since: query.since, access: grant, signal }))),
  );
}

/** `GET /v1/why/PATH` */
export const getWhy = operation({
  id: 'why',
  method: 'GET',
  route: 'why',
  takes: 'key',
  summary: 'Say when an object turned unwell, and rank the changes that came before.',
  query: z.strictObject(span),
  returns: 'Why',
  handle: (call) => examine(call, 'why', (path, options) => why(call.cluster.registry, path, options)),
});

/** `GET /v1/timeline/PATH` */
export const getTimeline = operation({
  id: 'timeline',
  method: 'GET',
  route: 'timeline',
  takes: 'key',
  summary: 'Give the health and the changes of an object, its pods and what it depends on, over time.',
  query: z.strictObject({
    ...span,
    pods: whole(0, 2000).optional().describe('The most pods that get a lane. Default 50.'),
  }),
  returns: 'Timeline',
  handle: (call) =>
    examine(call, 'timeline', (path, options) =>
      timeline(call.cluster.registry, path, { ...options, pods: call.query.pods }),
    ),
});
