import { onAbort } from '../../async/index.ts';
import { hasCode } from '../../errors/index.ts';
import { isLoopback } from '../../gateway/access/addresses.ts';
import { type Listening, serveGateway } from '../../gateway/index.ts';
import { createClientSet } from '../../k8s/index.ts';
import { type DevEnvironment, startDevEnvironment } from '../../local/dev/environment.ts';
import { readDevKeyring } from '../../local/dev/keyring.ts';
import type { Registry } from '../../store/index.ts';
import { auditPolicy } from '../../sync/audit/configuration.ts';
import { startMirror } from '../../sync/mirror/mirror.ts';
import type { Mirror, MirrorOptions } from '../../sync/mirror/types.ts';
import { listNames } from '../../text/index.ts';
import type { Address } from '../commands/serve.ts';
import { Interruption, usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { TerminalLogger } from '../terminal/logger.ts';
import { note, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { Progress } from '../terminal/progress.ts';
import { commandName, count, safe, shellWord } from '../terminal/text.ts';
import { prepareDevArchive, shipBeforeStopping } from './archive/dev.ts';
import { nameLocalChanges } from './audit/dev.ts';
import { type CredentialFlags, credentialsOf } from './credential-flags.ts';

interface DevFlags extends CredentialFlags {
  namespace?: string[];
  resource?: string[];
  exclude?: string[];
  outOfScope?: MirrorOptions['outOfScope'];
  listen?: Address;
}

export async function dev(cli: Invocation, options: DevFlags): Promise<void> {
  const { context, kubeconfig, endpoints } = cli.globals;
  if (endpoints !== undefined) throw usageError('dev runs an etcd of its own. To mirror into yours, use mirror.');
  if (!isLoopback(options.listen?.host ?? '127.0.0.1')) {
    throw usageError('dev listens on loopback only. To let other machines in, use serve, with tokens.');
  }
  const environment = await startDevEnvironment({
    context,
    kubeconfig,
    signal: cli.signal,
    auditPolicy: auditPolicy(),
    onStep: note,
    onWarning: warn,
    onCrash: (error) => cli.fail(error),
  });
  cli.defer(() => environment.stop());
  const keyring = await readDevKeyring(environment.keyringFile);
  const connection = { endpoints: environment.endpoints, keyring };
  // This connection ships nothing. A copy of a home must not write to the archive of the home that it was copied from.
  const early = await cli.connect({ ...connection, keeper: false });
  const archive = await prepareDevArchive(early, environment.dataDir, cli.signal);
  await early.close();
  const registry = await cli.connect({ ...connection, keeper: true });
  cli.defer(() => cli.signal.reason instanceof Interruption && shipBeforeStopping(registry));
  const gateway = await serveDashboard(registry, options.listen);
  cli.defer(() => gateway.close());
  await nameLocalChanges(cli, registry, environment);
  const mirror = await mirrorCluster(cli, registry, environment, options);
  mirror.done.catch((error: unknown) => cli.fail(error));

  await environment.announce({ url: gateway.url, prefix: registry.prefix });
  printWelcome(cli, environment, registry, gateway.url, archive);
  await new Promise<void>((resolve) => onAbort(cli.signal, resolve));
  note(`Stopping. The data stays in ${environment.dataDir}.`);
}

async function serveDashboard(registry: Registry, address: Address | undefined): Promise<Listening> {
  try {
    return await serveGateway({ registry, ...address });
  } catch (error) {
    if (address || !hasCode(error, 'FAILED')) throw error;
    return serveGateway({ registry, port: 0 });
  }
}

/** Resolves once the mirror has synced. */
async function mirrorCluster(
  cli: Invocation,
  registry: Registry,
  { kubeconfig, context, local }: DevEnvironment,
  { namespace: namespaces, resource: resources, exclude, outOfScope, ...flags }: DevFlags,
): Promise<Mirror> {
  note(`Mirroring ${context}`);
  const clients = await createClientSet(local ? { kubeconfig } : { kubeconfig, context: cli.globals.context });
  cli.defer(() => clients.close());
  using progress = new Progress();
  const mirror = startMirror(registry, clients, {
    namespaces,
    resources,
    exclude,
    outOfScope,
    credentials: credentialsOf(flags),
    logger: new TerminalLogger(),
    onProgress: ({ objects, pending }) =>
      progress.update(`Read ${count(objects, 'object')}, waiting for ${listNames(pending)}`),
    signal: cli.signal,
  });
  cli.defer(() => mirror.stop());
  await mirror.synced;
  return mirror;
}

function printWelcome(
  cli: Invocation,
  environment: DevEnvironment,
  registry: Registry,
  url: string,
  archive: string | undefined,
): void {
  const { endpoints, dataDir, context, kubeconfig = '', local } = environment;
  // A suggested command gets a flag wherever the environment, or another dev, could lead it to another registry.
  const flags = [
    ...(process.env.ANNALS_ENDPOINTS ? ['--endpoints', endpoints.join(',')] : local ? [] : ['--context', context]),
    ...(cli.globals.prefix === undefined ? [] : ['--prefix', registry.prefix]),
  ];
  const annals = (...words: string[]): string => [commandName(), ...[...words, ...flags].map(shellWord)].join(' ');
  const sample = local?.sample;
  const pods = sample ? `pod/${sample.namespace}` : 'pod';
  const suggestions = new Map([
    ['List the pods', annals('list', pods)],
    ['Watch them', annals('watch', pods)],
  ]);
  if (local && sample) {
    const { namespace, deployment, replicas } = sample;
    const scale = ['scale', 'deployment', deployment, '--replicas', String(replicas + 1)];
    const words = [local.kubectl, '--kubeconfig', kubeconfig, '-n', namespace, ...scale];
    suggestions.set('Scale the application, and see the watch show it', words.map(shellWord).join(' '));
  }
  const scope = sample ? ['-n', sample.namespace] : [];
  suggestions.set('See what changed, and who changed it', annals('history', ...scope, '--since', '20m'));
  if (sample) suggestions.set('Break the application, then ask why it broke', annals('demo'));

  print(`\n${paint('bold', `Annals is ready, and mirrors ${safe(context)}.`)}\n`);
  print(`  Dashboard   ${url}/`);
  print(`  Registry    ${registry.prefix} at ${endpoints.join(',')}`);
  print(`  Data        ${safe(dataDir)}`);
  const noArchive = `none. To set one: ${annals('archive', 'set', 'LOCATION')}`;
  print(`  Archive     ${safe(archive ?? noArchive)}`);
  print('\nTry these in another terminal:');
  for (const [what, command] of suggestions) print(`\n  ${paint('dim', `# ${what}`)}\n  ${safe(command)}`);
  print('\nCtrl-C stops everything.');
}
