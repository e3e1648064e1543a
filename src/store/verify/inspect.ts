import { hasCode } from '../../errors/index.ts';
import { chunkFolder, readPieces } from '../codec/chunks.ts';
import type { Context } from '../context.ts';
import type { Engine } from '../engine.ts';
import { under } from '../etcd/types.ts';
import { Log, type LogView, Overtaken, untilUnovertaken } from '../journal/log.ts';
import { decodeOutbox } from '../journal/outbox.ts';
import type { CallOptions } from '../options.ts';
import { type IndexFaults, inspectIndex } from './inspect-index.ts';
import { Replay } from './replay.ts';

/** What `verify` takes. */
export interface VerifyOptions extends CallOptions {
  /** Counts segments. It starts over for each pass of a repair. */
  onProgress?: (progress: { done: number; total: number }) => void;
  /** Mend what can be. No record is ever changed: the state is taken to be right. */
  repair?: boolean;
}

/** All that is found by reading a registry through. */
export interface Inspection {
  view: LogView;
  index: IndexFaults;
  replay: Replay;
  /** The etcd keys of outbox entries that cannot be read. */
  outbox: string[];
  /** Versions whose large value is damaged or missing. */
  chunks: { path: string; rev: number }[];
}

/** Whether the journal itself is damaged, whatever it says of the records. */
export function isDamaged({ index, replay, outbox }: Omit<Inspection, 'chunks'>): boolean {
  return index.mismatch || [index.unreadable, index.holes, replay.damaged, outbox].some(({ length }) => length > 0);
}

export function inspect(engine: Engine, { signal, onProgress }: VerifyOptions): Promise<Inspection> {
  const { context } = engine;
  return untilUnovertaken(async () => {
    // The connection's own log remembers summaries, and so would not notice that one has since been damaged.
    const log = new Log(context);
    const replay = new Replay(engine, signal);
    const view = await replay.foldSegments(log, onProgress);
    const found = {
      view,
      replay,
      index: await inspectIndex(context, view, signal),
      outbox: await damagedOutbox(context, signal),
    };
    // Segments that only lack their summaries would show as differences that are none.
    if (found.index.unlisted.length === 0) {
      await replay.compare(view).catch((error: unknown) => {
        if (!(hasCode(error, 'CORRUPT') && isDamaged(found))) throw error;
      });
    }
    const chunks: Inspection['chunks'] = [];
    for (const { ref, path, rev } of replay.chunks.values()) {
      const body = await readPieces(context.etcd, chunkFolder(context.layout, ref.id), ref.crc, { signal });
      if (!body) chunks.push({ path, rev });
    }
    // A trim or a purge takes large values with it.
    const { horizon, floor } = (await log.view(signal)).state;
    if (chunks.length > 0 && (horizon.rev !== view.state.horizon.rev || floor !== view.state.floor))
      throw new Overtaken();
    return { ...found, chunks };
  });
}

async function damagedOutbox({ etcd, layout }: Context, signal?: AbortSignal): Promise<string[]> {
  const keys: string[] = [];
  for await (const page of etcd.pages(under(layout.outbox), { limit: 16 }, { signal })) {
    for (const kv of page) await decodeOutbox(kv).catch(() => keys.push(kv.key));
  }
  return keys;
}
