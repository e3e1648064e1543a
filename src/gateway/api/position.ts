import * as z from 'zod';
import { markedFor } from '../access/cursors.ts';
import { checkReached, operation } from './operation.ts';
import { asOf, exclusive } from './parameters.ts';
import { json } from './responses.ts';

/** `GET /v1/position` */
export const getPosition = operation({
  id: 'position',
  method: 'GET',
  route: 'position',
  takes: 'nothing',
  summary: 'Give the revision and the cursor of the present, or of a point in the past.',
  query: z.strictObject(asOf).check(exclusive('rev', 'at')),
  returns: 'Position',
  async handle(call) {
    const { grant, cluster, query } = call;
    const { signal } = call.request;
    if (grant.narrow([]).length === 0) throw grant.outside('');
    await checkReached(call, 'rev', query.rev);
    const position = await cluster.answers.inTurn('get', signal, () => cluster.registry.resolve({ ...query, signal }));
    return json(markedFor(grant, position));
  },
});
