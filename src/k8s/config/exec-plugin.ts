import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { isatty } from 'node:tty';
import { abortable, after, childOf, formatWait, pause } from '../../async/index.ts';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { isFields, printJson } from '../../text/index.ts';
import type { ExecPlugin, RestConfig } from './rest-config.ts';

/** Long enough for a login in the browser. */
const PLUGIN_TIMEOUT = 300_000;
const MOST_OUTPUT = 2 ** 20;
/** An error quotes this many characters from the end of the plugin's standard error, and waits this long for them. */
const [QUOTED_CHARACTERS, LAST_WORDS_MS] = [2000, 200];

/** The `status` of an `ExecCredential`. */
export interface ExecStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/** The cluster that a plugin is asked to log in to. */
interface Target {
  config: RestConfig;
  ca: string | undefined;
}

function failure({ command }: ExecPlugin, problem: string): AnnalsError {
  return new AnnalsError('FORBIDDEN', `The kubeconfig's credential plugin "${command}" ${problem}`.trim());
}

function execInfo(plugin: ExecPlugin, { config, ca }: Target, interactive: boolean): string {
  const cluster = {
    server: config.server,
    'tls-server-name': config.tlsServerName,
    'insecure-skip-tls-verify': config.insecureSkipTlsVerify,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': config.proxyUrl,
    config: plugin.clusterConfig,
  };
  return printJson({
    apiVersion: plugin.apiVersion ?? 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    spec: { interactive, cluster: plugin.provideClusterInfo ? cluster : undefined },
  });
}

function parseStatus(plugin: ExecPlugin, output: string): ExecStatus {
  let status: unknown;
  try {
    ({ status } = JSON.parse(output) as { status?: unknown });
  } catch {
    // The parser's message quotes the output, which may hold a token.
    throw failure(plugin, 'printed no ExecCredential as JSON. Its other messages belong on standard error.');
  }
  if (!isFields(status) || !(status.token || status.clientCertificateData || status.clientKeyData)) {
    throw failure(plugin, 'printed no ExecCredential with a token or a certificate.');
  }
  for (const name of ['token', 'clientCertificateData', 'clientKeyData']) {
    if (typeof (status[name] ?? '') !== 'string') throw failure(plugin, `printed a ${name} that is not text.`);
  }
  if (!status.clientCertificateData !== !status.clientKeyData) {
    throw failure(plugin, 'printed only one of a certificate and its key.');
  }
  return status;
}

/** Runs the plugin to its end, and returns its standard output. */
async function outputOf(plugin: ExecPlugin, info: string, interactive: boolean, closed: AbortSignal): Promise<string> {
  const given = Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value]));
  const child = spawn(plugin.command, plugin.args ?? [], {
    env: { ...process.env, ...given, KUBERNETES_EXEC_INFO: info },
    stdio: interactive ? ['inherit', 'pipe', 'inherit'] : ['ignore', 'pipe', 'pipe'],
  });
  const run = childOf(closed);
  const cancelDeadline = after(PLUGIN_TIMEOUT, () =>
    run.abort(failure(plugin, `did not finish in ${formatWait(PLUGIN_TIMEOUT)}. Finish its login sooner.`)),
  );
  let [output, messages] = ['', ''];
  child.stdout?.setEncoding('utf8').on('data', (text: string) => {
    if ((output += text).length > MOST_OUTPUT) run.abort(failure(plugin, 'printed far more than an ExecCredential.'));
  });
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    process.stderr.write(text);
    messages = (messages + text).slice(-QUOTED_CHARACTERS);
  });
  try {
    // The end of standard error is not awaited, because a browser that the plugin opened may keep it open.
    await abortable(Promise.all([once(child, 'exit'), child.stdout && once(child.stdout, 'end')]), run.signal);
    if (child.exitCode === 0) return output;
    if (child.stderr?.readableEnded === false) await pause(LAST_WORDS_MS);
  } catch (error) {
    child.kill();
    child.stdout?.destroy();
    run.signal.throwIfAborted();
    const isMissing = isFields(error) && error.code === 'ENOENT';
    throw failure(plugin, isMissing ? `is not installed. ${plugin.installHint ?? ''}` : `failed: ${messageOf(error)}`);
  } finally {
    cancelDeadline();
    run.abort();
    (child.stderr as Socket | null)?.unref();
  }
  throw failure(plugin, `failed: ${messages.trim() || `it ended with ${child.exitCode ?? child.signalCode}.`}`);
}

/**
 * Runs a credential plugin as kubectl does. Its standard error is shown as it comes, since it may hold a code to log in
 * with. What it prints on standard output never reaches a message.
 */
export async function runExecPlugin(plugin: ExecPlugin, target: Target, closed: AbortSignal): Promise<ExecStatus> {
  closed.throwIfAborted();
  const interactive = plugin.interactiveMode !== 'Never' && isatty(0);
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw failure(
      plugin,
      'needs a terminal, and standard input is not one. Run this in a terminal, or set its interactiveMode to IfAvailable.',
    );
  }
  return parseStatus(plugin, await outputOf(plugin, execInfo(plugin, target, interactive), interactive, closed));
}
