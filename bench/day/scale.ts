// How large the cluster is, and what is scaled down so that its day fits into an hour.

export const SECONDS = Number(process.env.BENCH_DAY_SECONDS ?? 3600);
export const PODS = Number(process.env.BENCH_DAY_PODS ?? 200);
/** The cluster's clock runs this many times as fast as ours, however long the run is. */
export const SPEED = 24;

/** The milliseconds in which so many of the cluster's minutes pass. */
export function clusterMinutes(minutes: number): number {
  return (minutes * 60_000) / SPEED;
}

/** History is kept for a sixth of the run, in seconds. etcd holds so little of it that most reads need the archive. */
export const RETENTION = { maxAge: Math.max(120, SECONDS / 6), maxBytes: 64 * 2 ** 10 };
/** Whoever reads the past goes back a fifth of that. In an hour's run, etcd no longer holds that point. */
export const LOOK_BACK_MS = RETENTION.maxAge * 200;
export const SQL_CACHE_BYTES = 384 * 2 ** 10;
/** By default etcd keeps its last 100,000 transactions in memory. */
export const ETCD = { autoCompaction: '30s', args: [`--snapshot-count=${Math.round(100_000 / SPEED)}`] };
