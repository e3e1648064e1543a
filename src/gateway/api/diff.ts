import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { printJson } from '../../text/index.ts';
import { gapFor } from '../access/freshness.ts';
import { answer, checkReached, operation } from './operation.ts';
import { filtering, masked, point, selecting } from './parameters.ts';
import { jsonWithList } from './responses.ts';

/** A diff has no pages, so it is refused if its records or its JSON take more bytes than this. */
const MOST_BYTES = 64 * 2 ** 20;

/** `GET /v1/diff/PATH` */
export const getDiff = operation({
  id: 'diff',
  method: 'GET',
  route: 'diff',
  takes: 'selection',
  summary: 'Compare the records at two points.',
  query: z.strictObject({
    ...selecting,
    from: point.describe('A revision, a time or a duration ago.'),
    to: point.optional().describe('The same. Default: now.'),
    ...filtering,
    masked,
  }),
  returns: 'Diff',
  async handle(call) {
    for (const field of ['from', 'to'] as const) await checkReached(call, field, call.query[field]);
    return answer('diff', call, async ({ selection, presenter, lacking }, signal) => {
      const options = { from: call.query.from, to: call.query.to, maxBytes: MOST_BYTES, signal };
      const { from, to, changes, invalid, gaps, unrecorded } = await call.cluster.registry.diff(selection, options);
      let length = 0;
      const items = changes
        .flatMap((change) => presenter.record(change, Math.min(from, to)) ?? [])
        .map((change) => {
          const text = printJson(change);
          if ((length += text.length) <= MOST_BYTES) return text;
          throw new AnnalsError('TOO_LARGE', `This diff is over ${MOST_BYTES} bytes. Narrow the path or the interval.`);
        });
      return jsonWithList('changes', items, {
        from,
        to,
        invalid: presenter.invalid(invalid),
        gaps: gaps.flatMap((gap) => gapFor(call.grant, gap) ?? []),
        unrecorded: lacking(unrecorded, Math.min(from, to)),
      });
    });
  },
});
