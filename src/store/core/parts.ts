import type { BackgroundWork } from './background-work.ts';
import type { Catalog } from './catalog/catalog.ts';
import type { Clock } from './clock/clock.ts';
import type { Codec } from './codec/codec.ts';
import type { Etcd } from './etcd/client.ts';
import type { Layout } from './layout.ts';
import type { Meter } from './meter.ts';
import type { Logger } from './options.ts';
import type { Settings } from './settings.ts';
import type { Gauge } from './space/gauge.ts';

/**
 * The parts that everything in one connection is built on. Each higher folder adds parts of its own to these. A
 * function or class never takes them all: it picks the few that it needs.
 */
export interface CoreParts {
  readonly settings: Settings;
  readonly etcd: Etcd;
  readonly layout: Layout;
  readonly catalog: Catalog;
  readonly codec: Codec;
  readonly clock: Clock;
  readonly gauge: Gauge;
  readonly background: BackgroundWork;
  readonly logger: Logger;
  readonly meter: Meter;
  /** Aborts when `close` is called. */
  readonly closing: AbortSignal;
}
