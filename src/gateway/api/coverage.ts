import * as z from 'zod';
import type { Unrecorded } from '../../events/index.ts';
import { listKinds } from '../../insight/kinds.ts';
import { missingNamespace } from '../../insight/namespaces.ts';
import { key, NONE } from '../../keys/index.ts';
import { gapFor, stalenessFor } from '../access/freshness.ts';
import { holdsWorkloads, intersect, patternOfCollection } from '../access/scope.ts';
import { reaches } from '../access/selection.ts';
import { answer, type ApiCall, checkReached, operation, requestedPatterns } from './operation.ts';
import { asOf, exclusive, point, selecting } from './parameters.ts';
import { json } from './responses.ts';

/** Whether the caller may see less than the request selects. */
async function isNarrowed(call: ApiCall<{ path?: string[]; namespace?: string }>): Promise<boolean> {
  const { namespace } = call.query;
  const collections = await call.cluster.collections();
  const parts = requestedPatterns(call).flatMap((pattern) => {
    if (namespace === undefined) return [pattern];
    const reached = collections.filter((collection) => reaches(pattern, collection, namespace));
    return reached.map((collection) => intersect(pattern, patternOfCollection(collection, namespace)!)!);
  });
  return parts.some((part) => !call.grant.allows(part.join('/')));
}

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
      kind: z.string().min(1).optional().describe('Only one of the kinds that share a collection, such as jobs.batch.'),
      since: point.optional().describe('Ask about the time from this point on. 0 is all that was recorded.'),
      until: point.optional().describe('Ask about the time up to this point.'),
    })
    .check(exclusive('rev', 'at', 'since'), exclusive('rev', 'at', 'until')),
  returns: 'Coverage',
  async handle(call) {
    const { grant, cluster, query } = call;
    const { since, until, namespace, kind } = query;
    await checkReached(call, 'rev', query.rev);
    // Two requests may be narrowed to the same paths, and then share an answer unless this tells them apart.
    const asked = { ...query, isNarrowed: await isNarrowed(call) };
    return answer('get', { ...call, query: asked }, async ({ selection, lacking }, signal) => {
      const { registry } = cluster;
      const at = query.at ?? query.rev;
      const end = at ?? until;
      // The time 0 asks for the right to every namespace that has had this name.
      const mayKnow = namespace !== undefined && grant.allows(key.namespace(namespace).path, 0);
      const [unrecorded, gaps, missing, unnamed] = await Promise.all([
        registry.unrecorded(selection, { at, since, until, kind, signal }),
        typeof end === 'number' ? [] : registry.internals.gapsOpenAt(selection, { at: end, signal }),
        mayKnow ? missingNamespace(registry, namespace, { at: end, signal }) : undefined,
        since === undefined ? undefined : registry.unnamed({ since, until, signal }),
      ]);
      const isOfKind = (part: Unrecorded): boolean => !part.forbidden || (part.kind ?? kind) === (kind ?? part.kind);
      const shown = {
        unrecorded: (lacking(unrecorded, at ?? since) ?? []).filter(isOfKind),
        gaps: gaps.flatMap((gap) => gapFor(grant, gap) ?? []),
        visible: asked.isNarrowed ? selection.map(String) : undefined,
      };
      return Buffer.from(JSON.stringify({ ...shown, unnamed, missingNamespace: missing }));
    });
  },
});

/** `GET /v1/staleness/PATH` */
export const getStaleness = operation({
  id: 'staleness',
  method: 'GET',
  route: 'staleness',
  takes: 'selection',
  summary: 'List the collections of a selection whose mirror is behind or dead, or was at a time.',
  query: z.strictObject({ path: selecting.path, namespace: selecting.namespace, at: asOf.at }),
  returns: 'Staleness',
  handle: (call) =>
    answer('get', call, async ({ selection }, signal) => {
      const stale = await call.cluster.registry.staleness(selection, { at: call.query.at, signal });
      return Buffer.from(JSON.stringify({ items: stalenessFor(call.grant, stale) }));
    }),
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
    const items = kinds.filter(({ path, kind, namespaced }) => {
      if (path === 'deployment') return grant.areas.some((area) => holdsWorkloads(area, kind));
      const isClusterWide = !namespaced && path.startsWith('resource/');
      return grant.coveredUnder(isClusterWide ? `${path}/${NONE}` : path).length > 0;
    });
    return json({ items });
  },
});
