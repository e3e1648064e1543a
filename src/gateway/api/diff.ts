import * as z from 'zod';
import { json, operation, readingOf } from './operation.ts';
import { point, selecting } from './parameters.ts';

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
    return json({
      from,
      to,
      changes: changes.flatMap((change) => presenter.record(change) ?? []),
      invalid: presenter.invalid(invalid),
      gaps: gaps.flatMap((gap) => presenter.gap(gap) ?? []),
    });
  },
});
