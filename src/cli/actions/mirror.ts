import type { ClientSet } from '../../k8s/index.ts';
import type { Logger, Registry } from '../../store/index.ts';
import { checkMirror } from '../../sync/mirror/check.ts';
import { startMirror } from '../../sync/mirror/mirror.ts';
import { resolveScope } from '../../sync/mirror/scope.ts';
import type { MirrorContentOptions, MirrorOptions, MirrorReport } from '../../sync/mirror/types.ts';
import { listNames } from '../../text/index.ts';
import type { Address } from '../commands/serve.ts';
import { Exit } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printCsv } from '../terminal/csv.ts';
import { type DataFormat, printData } from '../terminal/formats.ts';
import { note, print, warn } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { printTable } from '../terminal/table.ts';
import { count, safe } from '../terminal/text.ts';
import { connectCluster, nameCluster } from './cluster-clients.ts';
import { type CredentialFlags, credentialsOf } from './credential-flags.ts';

interface Options
  extends CredentialFlags, Pick<MirrorOptions, 'once' | 'secrets' | 'outOfScope' | 'clusterName' | 'verifyInterval'> {
  check?: boolean;
  listen?: Address;
  namespace?: string[];
  selector?: string;
  resource?: string[];
  exclude?: string[];
}

/** The mirror's messages are whole sentences, so the fields logged with them are left out. */
const logger: Logger = {
  debug: () => {},
  info: (_, message) => note(message),
  warn: (_, message) => warn(message),
  error: (_, message) => warn(message),
};

export async function mirror(cli: Invocation, options: Options): Promise<number> {
  const format = options.check
    ? cli.format('table', 'json', 'jsonl', 'yaml', 'csv')
    : cli.format('table', 'json', 'jsonl', 'yaml');
  const { secrets, clusterName, once, outOfScope, verifyInterval } = options;
  const content: MirrorContentOptions = {
    namespaces: options.namespace,
    labels: options.selector,
    resources: options.resource,
    exclude: options.exclude,
    secrets,
    credentials: credentialsOf(options),
    clusterName,
    signal: cli.signal,
  };
  resolveScope(content);
  const clients = await connectCluster(cli);
  if (options.check || format === 'csv') return check(cli, clients, content, format);
  const { listen } = options;
  const registry = await (listen ? (await import('./probes.ts')).connectWithProbes(cli, listen) : cli.connect());
  return run(cli, registry, clients, { ...content, once, outOfScope, verifyInterval }, format);
}

async function run(
  cli: Invocation,
  registry: Registry,
  clients: ClientSet,
  options: MirrorOptions,
  format: DataFormat | 'table',
): Promise<number> {
  await cli.nameTarget(registry);
  nameCluster(clients);
  using progress = new Progress();
  await using running = startMirror(registry, clients, {
    ...options,
    logger,
    onProgress: ({ objects, pending }) =>
      progress.update(`Read ${count(objects, 'object')}; to go: ${listNames(pending)}`),
  });
  const report = await running.synced.catch(() => undefined);
  progress.stop();
  if (report) await (format === 'table' ? print(safe(summaryOf(report))) : printData(format, report));
  await running.done;
  cli.throwIfFailed();
  if (!options.once) return Exit.done;
  if (!report) throw cli.signal.reason;
  return report.stale.length + report.problems.length > 0 ? Exit.failed : Exit.done;
}

function summaryOf({ objects, changes, stale, problems }: MirrorReport): string {
  const missing = [...stale.map(({ collection }) => collection), ...problems.map(({ key }) => key)];
  const synced = `Synced ${count(objects, 'object')}, with ${count(changes, 'change')} to the registry.`;
  return missing.length > 0 ? `${synced} Not current: ${listNames(missing)}.` : synced;
}

async function check(
  cli: Invocation,
  clients: ClientSet,
  content: MirrorContentOptions,
  format: DataFormat | 'table' | 'csv',
): Promise<number> {
  const registry = await cli.connect({ readOnly: true });
  using progress = new Progress();
  const onProgress = ({ objects }: { objects: number }): void => progress.update(`Read ${count(objects, 'object')}`);
  const result = await checkMirror(registry, clients, { ...content, onProgress });
  progress.stop();
  const { objects, drift, unchecked } = result;
  for (const { name, reason } of unchecked) warn(`${name} was not compared. ${reason}`);
  if (format === 'table' || format === 'csv') {
    (format === 'csv' ? printCsv : printTable)(
      ['DRIFT', 'KEY'],
      drift.map(({ type, key }) => [type, key]),
    );
    const found = `${drift.length > 0 ? count(drift.length, 'difference') : 'No drift'} in ${count(objects, 'object')}`;
    (format === 'csv' ? note : print)(
      unchecked.length > 0 ? `${found}, but ${unchecked.length} could not be compared.` : `${found}.`,
    );
  } else await printData(format, result);
  return drift.length + unchecked.length > 0 ? Exit.failed : Exit.done;
}
