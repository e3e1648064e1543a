// The test files whose result can change with the version of Node or of etcd. `npm test -- --mode versions` runs only
// these files, and CI does that for its second pair of versions. docs/testing.md says how they were chosen.
import { existsSync } from 'node:fs';

const ON_ETCD = {
  'transport, TLS, authentication and limits on requests': [
    'test/store/authorities.test.ts',
    'test/store/basics.test.ts',
    'test/store/deployment.test.ts',
    'test/store/limits.test.ts',
    'test/store/transactions.test.ts',
    'test/store/writes.test.ts',
  ],
  'watches, and what follows when etcd is restored from a snapshot': [
    'test/store/archive/timelines.test.ts',
    'test/store/watch.test.ts',
    'test/store/watch-chaos.test.ts',
    'test/store/watch-faults.test.ts',
  ],
  leases: ['test/store/presence.test.ts'],
  'compaction, and the end of the journal that is read from etcd': [
    'test/store/journal/live-and-replay.test.ts',
    'test/store/journal/promise.test.ts',
    'test/store/journal/reading.test.ts',
    'test/store/travel.test.ts',
  ],
  'quota, alarms and defragmentation': [
    'test/store/compact.test.ts',
    'test/store/packaging.test.ts',
    'test/store/space.test.ts',
  ],
  'learners, and what later versions of etcd answer': ['test/store/learners.test.ts', 'test/store/later-etcd.test.ts'],
  'imports into another etcd': ['test/store/transfer.test.ts'],
  "the server's flags, and members that fail": ['test/local/etcd.test.ts', 'test/robustness/store.test.ts'],
  'the flags and probes that the chart gives it, which also tries the other Helm': ['test/deploy/chart.test.ts'],
};

const ON_NODE = {
  "DuckDB's native module, and its process": ['test/sql/limits.test.ts'],
  'HTTP, TLS and fetch': [
    'test/cli/notify.test.ts',
    'test/client/client.test.ts',
    'test/deploy/certificates.test.ts',
    'test/gateway/access.test.ts',
    'test/gateway/hosting.test.ts',
    'test/gateway/routes.test.ts',
    'test/gateway/watch.test.ts',
    'test/k8s/client.test.ts',
    'test/k8s/kubeconfig.test.ts',
    'test/k8s/logins.test.ts',
    'test/k8s/offline.test.ts',
  ],
  'zlib and ciphers': [
    'test/store/format.test.ts',
    'test/store/journal/decoders.test.ts',
    'test/store/secrets.test.ts',
  ],
  'JSON, dates and garbage collection in V8': [
    'test/cli/time.test.ts',
    'test/store/reading-cost.test.ts',
    'test/text/json.test.ts',
  ],
  'child processes, signals and locks': [
    'test/local/binaries.test.ts',
    'test/local/dev.test.ts',
    'test/local/lock.test.ts',
    'test/local/set-up.test.ts',
  ],
  "the command's start, and its streams": ['test/cli/care.test.ts', 'test/cli/program.test.ts'],
};

export const versionDependent = [...Object.values(ON_ETCD), ...Object.values(ON_NODE)].flat();

// Vitest ignores a path that matches no file, so a renamed test would drop out of the list unnoticed.
const missing = versionDependent.filter((path) => !existsSync(new URL(`../${path}`, import.meta.url)));
if (missing.length > 0) {
  throw new Error(`test/version-dependent.ts lists files that do not exist: ${missing.join(', ')}. Update the list.`);
}
