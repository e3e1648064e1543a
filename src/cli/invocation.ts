import { abortable } from '../async/index.ts';
import type { Client } from '../client/index.ts';
import { findDevKeyring, findRunningDev, type RunningDev } from '../local/dev/running.ts';
import { Teardown } from '../local/system/teardown.ts';
import { correctPoint, formatDuration } from '../query/index.ts';
import type { ConnectOptions, Registry } from '../store/index.ts';
import type { Clock } from '../store/internal.ts';
import { Exit, Interruption, report, usageError } from './exit.ts';
import type { Reader } from './records/reader.ts';
import type { AnyFormat } from './terminal/formats.ts';
import { TerminalLogger } from './terminal/logger.ts';
import { finishOutput, note, onOutputFailure, warn } from './terminal/output.ts';
import { type ColorMode, setColorMode } from './terminal/paint.ts';
import { commandName, shellWord } from './terminal/text.ts';
import { followClock } from './terminal/time.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm repeats the terminal's Ctrl-C at once. Only a signal after this long means that the user will not wait. */
const REPEATED_SIGNAL_MS = 2000;

/** The options that every command takes, before or after its name. */
export interface GlobalOptions {
  endpoints?: string;
  prefix?: string;
  server?: string;
  kubeconfig?: string;
  context?: string;
  output?: AnyFormat | `custom-columns=${string}`;
  actor?: string;
  requireFresh?: boolean;
  color?: ColorMode;
}

/** One run of one command: its settings, its signal, and what must be released when it ends. */
export class Invocation {
  readonly globals: GlobalOptions;
  readonly #stopping = new AbortController();
  /** Aborted by Ctrl-C, SIGTERM, SIGHUP or a closed pipe. A command that runs until then returns normally. */
  readonly signal: AbortSignal = this.#stopping.signal;
  readonly #teardown = new Teardown();
  /** Puts a failure into the terms of the command line. Only a gateway's failures need that. */
  #reword = (error: unknown): unknown => error;
  #dev: Promise<RunningDev | undefined> | undefined;

  constructor(globals: GlobalOptions) {
    this.globals = globals;
  }

  /** Runs a command's work, reports its failure, releases what it holds, and returns the exit code. */
  async run(work: () => Promise<number | void>): Promise<number> {
    setColorMode(this.globals.color ?? 'auto');
    this.#handleSignals();
    let code: number;
    try {
      code = (await work()) ?? Exit.done;
      await finishOutput();
      this.throwIfFailed();
    } catch (error) {
      code = report(this.signal.aborted ? this.signal.reason : this.#reword(error));
    }
    await this.#teardown.run().catch((error: unknown) => (code ||= report(error)));
    return code;
  }

  /** Runs `release` when the command ends, even if it fails. Releases run in the reverse of the order of deferring. */
  defer(release: () => unknown): void {
    this.#teardown.add(release);
  }

  /** Lets background work abort the command. The command then fails with this error. */
  fail(error: unknown): void {
    this.#stopping.abort(error);
  }

  /** Throws if the signal was aborted by anything but an interruption. `run` also calls this when the work ends. */
  throwIfFailed(): void {
    if (!(this.signal.reason instanceof Interruption)) this.signal.throwIfAborted();
  }

  /** The start of a suggested command line, with the settings that lead to the same registry. */
  get command(): string {
    const { endpoints, prefix, server, context } = this.globals;
    const given = (lead: string, value: string | undefined): string[] => (value ? [lead + shellWord(value)] : []);
    const variables = [
      ...(process.env.ANNALS_SERVER && !this.server ? ['ANNALS_SERVER='] : given('ANNALS_SERVER=', server)),
      ...given('ANNALS_ENDPOINTS=', endpoints),
      ...given('ANNALS_PREFIX=', prefix),
    ];
    return [...variables, commandName(), ...given('--context ', this.#namedEndpoints() ? undefined : context)].join(
      ' ',
    );
  }

  /** The address of the gateway to read through. `--endpoints` and `--prefix` name etcd, and so override ANNALS_SERVER. */
  get server(): string | undefined {
    const { server, endpoints, prefix } = this.globals;
    return server ?? ((endpoints ?? prefix) === undefined ? process.env.ANNALS_SERVER || undefined : undefined);
  }

  /** The format that `-o` chose among those that this command has. The first supported format is the default. */
  format<const F extends AnyFormat>(...supported: [F, ...F[]]): F {
    const output = this.globals.output?.split('=')[0] ?? supported[0];
    const found = supported.find((format) => format === output);
    if (!found) throw usageError(`This command has no -o ${output}. Choose from ${supported.join(', ')}.`);
    return found;
  }

  /** What follows the format's name in `-o custom-columns=…`. */
  get formatArgument(): string {
    return this.globals.output?.replace(/^[^=]*=?/, '') ?? '';
  }

  /** Finds the registry from the flags, or else the environment, or else a running `annals dev`. */
  async target(): Promise<{ endpoints: string; prefix: string | undefined; actor: string | undefined }> {
    if (this.server !== undefined && this.#namedEndpoints() === undefined) {
      throw usageError(
        'This command needs etcd, and ANNALS_SERVER names only a gateway. Pass --endpoints, or unset it.',
      );
    }
    const dev = await this.runningDev();
    const endpoints = this.#namedEndpoints() ?? dev?.endpoints.join(',');
    const { context, actor, prefix = process.env.ANNALS_PREFIX || dev?.prefix } = this.globals;
    if (endpoints !== undefined) return { endpoints, prefix, actor };
    const start = `${commandName()} dev${context === undefined ? '' : ` --context ${shellWord(context)}`}`;
    throw usageError(`No registry is named. Pass --endpoints, set ANNALS_ENDPOINTS, or start one with: ${start}`);
  }

  /** Connects to the registry until the command ends. Its warnings go to standard error. */
  async connect(options: ConnectOptions = {}): Promise<Registry> {
    const target = options.endpoints ? { actor: this.globals.actor, prefix: this.globals.prefix } : await this.target();
    const { connect } = await import('../store/index.ts');
    const hasKeyring = process.env.ANNALS_KEYRING || process.env.ANNALS_KEYRING_FILE;
    const keyring = 'endpoints' in target && !hasKeyring ? await findDevKeyring(target.endpoints) : undefined;
    // Warnings are muted while connecting, because a failure's error would repeat them.
    const logger = new TerminalLogger({ muted: true });
    // The signal only ends the wait. If `connect` had it, the registry would close before its users had stopped.
    const registry = await abortable(connect({ logger, keyring, ...target, ...options }), this.signal);
    logger.muted = false;
    this.#useClock(registry.internals.clock, "etcd's");
    this.defer(() => registry.close());
    return registry;
  }

  /** The client of the gateway that `--server` names, until the command ends. Undefined if none is named. */
  async gateway(cluster?: string): Promise<Client | undefined> {
    if (this.server === undefined) return undefined;
    const { openClient } = await import('./gateway/client.ts');
    const { client, close, reword } = await openClient(this.server, cluster);
    this.#reword = reword;
    this.defer(close);
    return client;
  }

  /** Reads the registry through the gateway if one is named, and otherwise in etcd. `options` are for etcd. */
  async reader({ cluster, ...options }: ConnectOptions & { cluster?: string } = {}): Promise<Reader> {
    const client = await this.gateway(cluster);
    if (!client) return (await import('./records/reader.ts')).readerOf(await this.connect(options), this.signal);
    const { connectThrough } = await import('./gateway/connect.ts');
    const { reader, skew } = await connectThrough(client, this.server!, this.signal);
    const place = (time: Date): void => correctPoint(time, -skew);
    this.#useClock({ skew, now: () => Date.now() - skew, place }, "the gateway's");
    return reader;
  }

  /** Says on standard error which registry is about to be changed. */
  async nameTarget(registry: Pick<Registry, 'prefix'>): Promise<void> {
    const { endpoints } = await this.target();
    note(`Registry ${registry.prefix} at ${endpoints}${(await this.runningDev()) ? ' (annals dev)' : ''}`);
  }

  /**
   * Finds the cluster for `createClientSet` from the flags, or else KUBECONFIG, or else a running `annals dev`. With
   * `isMirrored` only the registry's own cluster will do, so `annals dev` comes before KUBECONFIG.
   */
  async cluster({ isMirrored = false } = {}): Promise<{ kubeconfig: string | undefined; context: string | undefined }> {
    const { kubeconfig, context } = this.globals;
    const named = kubeconfig ?? ((!isMirrored && process.env.KUBECONFIG) || undefined);
    const dev = await this.runningDev();
    if (!dev || (named !== undefined && named !== dev.kubeconfig)) return { kubeconfig, context };
    return { kubeconfig: dev.kubeconfig, context: dev.context };
  }

  /** From here on, times are read and shown by the registry's clock. */
  #useClock(clock: Pick<Clock, 'skew' | 'now'> & { place(time: Date): unknown }, whose: string): void {
    followClock(clock);
    // `globals` also holds the command's own options, such as `--since`.
    for (const value of Object.values(this.globals)) if (value instanceof Date) clock.place(value);
    if (!clock.skew) return;
    warn(
      `This machine's clock is ${formatDuration(Math.abs(clock.skew))} ${clock.skew > 0 ? 'ahead of' : 'behind'} ${whose}.`,
    );
  }

  #namedEndpoints(): string | undefined {
    return this.globals.endpoints ?? (process.env.ANNALS_ENDPOINTS || undefined);
  }

  /** The running `annals dev` that the command uses. A user who names a registry does not mean that, nor its cluster. */
  async runningDev(): Promise<RunningDev | undefined> {
    if (this.#namedEndpoints() !== undefined) return undefined;
    return (this.#dev ??= findRunningDev({ context: this.globals.context }));
  }

  #handleSignals(): void {
    let first: number | undefined;
    for (const name of SIGNALS) {
      process.on(name, () => {
        const interruption = new Interruption(name);
        first ??= performance.now();
        if (performance.now() - first > REPEATED_SIGNAL_MS) process.exit(interruption.exitCode);
        this.#stopping.abort(interruption);
      });
    }
    onOutputFailure((error) => this.fail(error ?? new Interruption('SIGPIPE')));
    process.on('uncaughtException', (error) => process.exit(report(error)));
  }
}
