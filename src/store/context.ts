import type { Catalog } from './catalog/catalog.ts';
import type { Chores } from './chores.ts';
import type { Clock } from './clock/clock.ts';
import type { Codec } from './codec/codec.ts';
import type { Etcd } from './etcd/client.ts';
import type { PointReads } from './etcd/point-reads.ts';
import type { OwnCommits } from './journal/own-commits.ts';
import type { Layout } from './layout.ts';
import type { Meter } from './meter.ts';
import type { Logger } from './options.ts';
import type { Settings } from './settings.ts';
import type { Gauge } from './space/gauge.ts';

/** What all parts of one connection share. */
export interface Context {
  readonly settings: Settings;
  readonly etcd: Etcd;
  readonly points: PointReads;
  readonly layout: Layout;
  readonly catalog: Catalog;
  readonly codec: Codec;
  readonly clock: Clock;
  readonly gauge: Gauge;
  readonly chores: Chores;
  readonly ownCommits: OwnCommits;
  readonly logger: Logger;
  readonly meter: Meter;
  /** Aborts when `close` is called. */
  readonly closing: AbortSignal;
}
