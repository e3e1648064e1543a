import * as z from 'zod';
import { parseCursor } from '../../store/internal.ts';
import { checkCursor, isIssuedFor, OTHER_PERMISSIONS } from '../access/cursors.ts';
import { checkReached, operation, permittedRead } from './operation.ts';
import {
  aliases,
  cursor,
  exclusive,
  filtering,
  flag,
  masked,
  selecting,
  trimming,
  whole,
  withField,
} from './parameters.ts';

/** `GET /v1/watch/PATH` */
export const watchRecords = operation({
  id: 'watch',
  method: 'GET',
  route: 'watch',
  takes: 'selection',
  summary: 'Stream changes as server-sent events. Those named heartbeat hold a Heartbeat; one named problem ends it.',
  query: z
    .strictObject({
      ...selecting,
      initial: flag('Begin with the current state. With a cursor, only if that cannot be continued, after a reset.'),
      after: cursor.optional().describe('Continue from this cursor.'),
      rev: whole(0).optional().describe('Deliver everything after this revision.'),
      once: flag('End the stream, with a message named done, once it has caught up with the present.'),
      ...filtering,
      ...trimming,
      masked,
      aliases,
    })
    .check(exclusive('rev', 'after'), exclusive('rev', 'initial')),
  headers: { 'Last-Event-ID': 'Continue from this cursor, whatever `after` and `rev` say.' },
  returns: 'Event',
  streams: true,
  async handle(call) {
    const { initial, after, rev, once } = call.query;
    const resumed = call.request.headers.get('last-event-id');
    if (resumed) await withField('Last-Event-ID', () => parseCursor(resumed));
    const held = resumed || after;
    const mustReset = initial && held !== undefined && !isIssuedFor(call.grant, held);
    if (!mustReset) checkCursor(call.grant, held, resumed ? 'Last-Event-ID' : 'after');
    const start = mustReset ? { resetReason: OTHER_PERMISSIONS } : held === undefined ? { rev } : { after: held };
    const read = await permittedRead(call, true);
    if (held === undefined) await checkReached(call, 'rev', rev);
    return call.streams.open(call, read, { ...start, initial, once, aliases: call.query.aliases });
  },
});
