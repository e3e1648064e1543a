import * as z from 'zod';
import { abortable } from '../../async/index.ts';
import { archiveFor } from '../access/archive.ts';
import { reaches } from '../access/selection.ts';
import type { Cluster } from '../cluster.ts';
import { type ApiCall, operation } from './operation.ts';
import { json } from './responses.ts';

/** The status waits this many milliseconds for another cluster to tell a person's rights. */
const PATIENCE_MS = 1000;

/** The clusters that the caller may use. One that cannot be asked is listed, so that choosing it gives the reason. */
async function namesOfClusters({ caller, clusters }: ApiCall): Promise<string[]> {
  const isClosed = (cluster: Cluster): Promise<boolean> =>
    abortable(caller.grantIn(cluster), AbortSignal.timeout(PATIENCE_MS)).then(
      ({ isEmpty }) => isEmpty,
      () => false,
    );
  const closed = caller.refusal ? await Promise.all(clusters.map(isClosed)) : [];
  return clusters.filter((_, index) => !closed[index]).map(({ name }) => name);
}

/** `GET /v1/status` */
export const getStatus = operation({
  id: 'status',
  method: 'GET',
  route: 'status',
  takes: 'nothing',
  summary: "The registry's freshness, span, archive and collections, as far as the caller may see them.",
  query: z.strictObject({}),
  returns: 'Status',
  async handle(call) {
    const { grant, cluster, request } = call;
    const [collections, span, clusters] = await Promise.all([
      cluster.collections(),
      cluster.span(request.signal),
      namesOfClusters(call),
    ]);
    const { name, access, paths, namespaces, someSecrets: secrets, mark } = grant;
    const readable = grant.narrow([]);
    return json({
      ...cluster.freshness(grant),
      cluster: cluster.name,
      clusters,
      time: new Date(),
      ...span,
      archive: span.archive && archiveFor(grant, span.archive),
      collections: collections.filter((each) => readable.some((pattern) => reaches(pattern, each))),
      caller: { name, access, paths, namespaces, secrets, mark, unlimited: grant.unlimited || undefined },
    });
  },
});
