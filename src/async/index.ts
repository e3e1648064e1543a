export { abortable, childOf, onAbort } from './abort.ts';
export { mergePages } from './merge.ts';
export { ahead, deferred, mapAhead, type Deferred, isThenable, once, shareRuns } from './promises.ts';
export { keepRunning, retry } from './retry.ts';
export { SharedWork } from './shared-work.ts';
export { after, backoff, formatWait, parseRetryAfter, pause, sleep } from './timing.ts';
export { Wakeup } from './wakeup.ts';
