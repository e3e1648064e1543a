import type { Observable } from 'rxjs';
import type { Selection } from '../../keys/index.ts';
import type { WatchOptions } from '../core/options.ts';
import type { RecordParts } from '../records/parts.ts';
import type { ConnectionStatus } from './health.ts';
import type { WatchHub } from './watch/hub.ts';
import type { DirectWatch, WatchSink } from './watch/subscription.ts';

/** The parts that follow changes as they happen. */
export interface LiveParts extends RecordParts {
  readonly hub: WatchHub;
  readonly status$: Observable<ConnectionStatus>;
  /** Starts a watch that delivers straight to a sink, with no Observable in between. */
  readonly watch: (selection: Selection, options: WatchOptions, sink: WatchSink) => DirectWatch;
}
