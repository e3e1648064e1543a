import * as z from 'zod';
import type { Source } from '../../sql/read/source.ts';
import { inCluster } from '../../store/internal.ts';
import { viewerFor } from '../access/viewer.ts';
import { firstIssue, invalid } from '../problem.ts';
import { parseBody, readBodyText } from './body.ts';
import { type ApiCall, operation } from './operation.ts';
import { point } from './parameters.ts';
import { json } from './responses.ts';

const settings = {
  at: point.optional().describe('Ask as of this point: a revision, a time or a duration ago. Default: now.'),
  since: point.optional().describe('Begin changes, events and gaps at this point.'),
  until: point.optional().describe('End changes, events and gaps at this point.'),
  timeZone: z.string().optional().describe("The zone of the query's dates, such as Europe/Paris. Default UTC."),
};
const revisionAsText = z.preprocess((given) => (typeof given === 'number' ? String(given) : given), point).optional();
const bodySchema = z.strictObject({
  query: z.string('Give the SQL as a text.'),
  ...settings,
  at: revisionAsText,
  since: revisionAsText,
  until: revisionAsText,
});

/** No SQL begins with a brace, so the body itself says whether it is JSON. curl would label either as a form. */
async function requestOf({ request, limits }: ApiCall): Promise<z.output<typeof bodySchema>> {
  const text = await readBodyText(request, limits.bodyBytes);
  if (!text.trimStart().startsWith('{')) return { query: text };
  const { data, error } = bodySchema.safeParse(parseBody(text));
  if (data) return data;
  const { field, message } = firstIssue(error);
  throw invalid(field || 'body', message);
}

async function sourcesOf({ request, caller, cluster, clusters, grantIn }: ApiCall): Promise<Source[]> {
  const isOneNamed = /\/clusters\/[^/]+\/v1\/sql\/?$/.test(new URL(request.url).pathname);
  const sources = (isOneNamed ? [cluster] : clusters).map((each) =>
    inCluster(each.name, async (): Promise<Source[]> => {
      const grant = await grantIn(each);
      // Someone who signed in is not even told of a cluster in which they have no rights.
      if (grant.isEmpty && caller.refusal) return [];
      const viewer = grant.unlimited ? undefined : viewerFor(grant, await each.collections());
      return [{ name: each.name, registry: each.registry, secrets: grant.secrets, viewer }];
    }),
  );
  return (await Promise.all(sources)).flat();
}

/** `POST /v1/sql` */
export const runSql = operation({
  id: 'sql',
  method: 'POST',
  route: 'sql',
  takes: 'nothing',
  summary:
    'Run one SELECT over every cluster that the caller may use. The body is the SQL, or JSON with it as `query`.',
  query: z.strictObject(settings),
  returns: 'SqlResult',
  async handle(call) {
    const { query: text, ...options } = await requestOf(call);
    const { signal } = call.request;
    return json(await call.queries.run(await sourcesOf(call), text, { ...call.query, ...options, signal }));
  },
});
