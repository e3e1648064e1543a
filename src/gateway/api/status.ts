import * as z from 'zod';
import { archiveFor } from '../access/archive.ts';
import { reaches } from '../access/selection.ts';
import { operation } from './operation.ts';
import { json } from './responses.ts';

/** `GET /v1/status` */
export const getStatus = operation({
  id: 'status',
  method: 'GET',
  route: 'status',
  takes: 'nothing',
  summary: "The registry's freshness, span, archive and collections, as far as the caller may see them.",
  query: z.strictObject({}),
  returns: 'Status',
  async handle({ grant, cluster, clusters, request }) {
    const [collections, span] = await Promise.all([cluster.collections(), cluster.span(request.signal)]);
    const { name, access, paths, namespaces, secrets } = grant;
    return json({
      ...cluster.freshness(grant),
      cluster: cluster.name,
      clusters: clusters.map((each) => each.name),
      time: new Date(),
      ...span,
      archive: span.archive && archiveFor(grant, span.archive),
      collections: collections.filter((each) => grant.narrow([]).some((pattern) => reaches(pattern, each))),
      caller: { name, access, paths, namespaces, secrets, unlimited: grant.unlimited || undefined },
    });
  },
});
