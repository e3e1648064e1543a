import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { operation, readingOf } from './operation.ts';
import { point, selecting } from './parameters.ts';
import { jsonWithList } from './responses.ts';

/** A diff has no pages, so one whose JSON is longer is refused. */
const MOST_MIB = 64;

/** `GET /v1/diff/PATH` */
export const diff = operation({
  id: 'diff',
  method: 'GET',
  route: 'diff',
  takes: 'selection',
  summary: 'Compare the records at two points.',
  query: z.strictObject({
    ...selecting,
    from: point.describe('A revision, a time or a duration ago.'),
    to: point.optional().describe('The same. Default: now.'),
  }),
  returns: 'Diff',
  async handle(call) {
    const { selection, presenter } = await readingOf(call);
    const options = { from: call.query.from, to: call.query.to, signal: call.request.signal };
    const { from, to, changes, invalid, gaps } = await call.cluster.registry.diff(selection, options);
    let length = 0;
    const items = changes
      .flatMap((change) => presenter.record(change) ?? [])
      .map((change) => {
        const text = JSON.stringify(change);
        if ((length += text.length) <= MOST_MIB * 2 ** 20) return text;
        throw new AnnalsError('TOO_LARGE', `This diff is over ${MOST_MIB} MiB. Narrow the path or the interval.`);
      });
    return jsonWithList('changes', items, {
      from,
      to,
      invalid: presenter.invalid(invalid),
      gaps: gaps.flatMap((gap) => presenter.gap(gap) ?? []),
    });
  },
});
