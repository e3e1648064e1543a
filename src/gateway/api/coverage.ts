import * as z from 'zod';
import { listKinds } from '../../insight/kinds.ts';
import { missingNamespace } from '../../insight/namespaces.ts';
import { key, NONE } from '../../keys/index.ts';
import { gapFor, unrecordedFor } from '../access/freshness.ts';
import { answer, checkReached, operation } from './operation.ts';
import { asOf, exclusive, point, selecting } from './parameters.ts';
import { json } from './responses.ts';

/** `GET /v1/coverage/PATH` */
export const getCoverage = operation({
  id: 'coverage',
  method: 'GET',
  route: 'coverage',
  takes: 'selection',
  summary: 'Say what is not known about a selection: now, at a point, or over an interval.',
  query: z
    .strictObject({
      path: selecting.path,
      namespace: selecting.namespace,
      ...asOf,
      since: point.optional().describe('Ask about the time from this point on. 0 is all that was recorded.'),
      until: point.optional().describe('Ask about the time up to this point.'),
    })
    .check(exclusive('rev', 'at', 'since'), exclusive('rev', 'at', 'until')),
  returns: 'Coverage',
  async handle(call) {
    const { grant, cluster, query } = call;
    const { since, until, namespace } = query;
    await checkReached(call, 'rev', query.rev);
    return answer('get', call, async ({ selection }, signal) => {
      const { registry } = cluster;
      const at = query.at ?? query.rev;
      const end = at ?? until;
      const mayKnow = namespace !== undefined && grant.allows(key.namespace(namespace).path);
      const [unrecorded, gaps, missing, unnamed] = await Promise.all([
        registry.unrecorded(selection, { at, since, until, signal }),
        typeof end === 'number' ? [] : registry.internals.gapsOpenAt(selection, { at: end, signal }),
        mayKnow ? missingNamespace(registry, namespace, { at: end, signal }) : undefined,
        since === undefined ? undefined : registry.unnamed({ since, until, signal }),
      ]);
      const shown = {
        unrecorded: unrecordedFor(grant, unrecorded) ?? [],
        gaps: gaps.flatMap((gap) => gapFor(grant, gap) ?? []),
      };
      return Buffer.from(JSON.stringify({ ...shown, unnamed, missingNamespace: missing }));
    });
  },
});

/** `GET /v1/kinds` */
export const getKinds = operation({
  id: 'kinds',
  method: 'GET',
  route: 'kinds',
  takes: 'nothing',
  summary: 'List the Kubernetes kinds whose records the caller may see, with their names and columns.',
  query: z.strictObject({}),
  returns: 'Kinds',
  async handle({ grant, cluster, request }) {
    const kinds = await listKinds(cluster.registry, { signal: request.signal });
    const items = kinds.filter(({ path, namespaced }) => {
      const isClusterWide = !namespaced && path.startsWith('resource/');
      return grant.coveredUnder(isClusterWide ? `${path}/${NONE}` : path).length > 0;
    });
    return json({ items });
  },
});
