import { formatWait } from '../../async/index.ts';
import type { Client } from '../../client/client.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { Reader } from '../records/reader.ts';
import { readerThrough } from './reader.ts';
import { Cursors } from './translation.ts';

/** This is longer than a gateway waits for etcd, so that the gateway's own reason is heard. */
const FIRST_ANSWER_MS = 20_000;
/** Clocks that differ by no more than this agree. */
const TOLERANCE_MS = 2000;

/** A reader, and how many milliseconds this machine's clock is ahead of the gateway's. That is 0 if they agree. */
interface Connected {
  reader: Reader;
  skew: number;
}

/** Asks a gateway who the user is and what it serves. It fails soon if there is no answer. */
export async function connectThrough(client: Client, server: string, signal: AbortSignal): Promise<Connected> {
  const patience = AbortSignal.timeout(FIRST_ANSWER_MS);
  const options = { signal: AbortSignal.any([signal, patience]) };
  try {
    const asked = Date.now();
    const status = await client.status(options);
    const time = Date.parse(status.time);
    const agrees = time >= asked - TOLERANCE_MS && time <= Date.now() + TOLERANCE_MS;
    const skew = agrees ? 0 : Date.now() - time;
    const mark = status.caller.unlimited ? status.caller.mark : '';
    return { reader: readerThrough({ client, server, status, cursors: new Cursors(mark) }, signal), skew };
  } catch (error) {
    if (!patience.aborted) throw error;
    throw new AnnalsError('UNAVAILABLE', `The gateway at ${server} did not answer in ${formatWait(FIRST_ANSWER_MS)}.`);
  }
}
