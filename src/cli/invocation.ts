import { abortable } from '../async/abort.ts';
import { findDevKeyring, findRunningDev, type RunningDev } from '../local/dev/running.ts';
import type { Clock } from '../store/clock/clock.ts';
import type { ConnectOptions, Registry } from '../store/index.ts';
import { formatDuration } from '../store/query/time.ts';
import { Exit, Interruption, report, usageError } from './exit.ts';
import type { Format } from './terminal/formats.ts';
import { TerminalLogger } from './terminal/logger.ts';
import { finishOutput, note, onOutputFailure, warn } from './terminal/output.ts';
import { type ColorMode, setColorMode } from './terminal/paint.ts';
import { commandName, shellWord } from './terminal/text.ts';
import { followClock } from './terminal/time.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm repeats the terminal's Ctrl-C at once. Only a later signal means that the user will not wait. */
const ECHO_MS = 2000;

/** The options that every command takes, before or after its name. */
export interface GlobalOptions {
  endpoints?: string;
  prefix?: string;
  kubeconfig?: string;
  context?: string;
  output?: Format;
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
  readonly #releases: (() => unknown)[] = [];
  #dev: Promise<RunningDev | undefined> | undefined;

  constructor(globals: GlobalOptions) {
    this.globals = globals;
  }

  /** Runs a command's work, reports its failure, releases what it holds, and returns the exit code. */
  async run(work: () => Promise<number | void>): Promise<number> {
    setColorMode(this.globals.color ?? 'auto');
    this.#listen();
    let code: number;
    try {
      code = (await work()) ?? Exit.done;
      await finishOutput();
      this.throwIfFailed();
    } catch (error) {
      code = report(this.signal.aborted ? this.signal.reason : error);
    }
    for (const release of this.#releases.toReversed()) {
      try {
        await release();
      } catch (error) {
        code ||= report(error);
      }
    }
    return code;
  }

  /** Has `release` run when the command ends, however it does, before whatever was deferred earlier. */
  defer(release: () => unknown): void {
    this.#releases.push(release);
  }

  /** Aborts the command from work that runs beside it, with this error as its outcome. */
  fail(error: unknown): void {
    this.#stopping.abort(error);
  }

  /** Fails if the signal was aborted by anything but a mere interruption. It is also checked when the work ends. */
  throwIfFailed(): void {
    if (!(this.signal.reason instanceof Interruption)) this.signal.throwIfAborted();
  }

  /** How a command that this one suggests must begin, to reach the same registry. */
  get command(): string {
    const { endpoints, prefix, context } = this.globals;
    const given = (lead: string, value: string | undefined): string[] => (value ? [lead + shellWord(value)] : []);
    const variables = [...given('ANNALS_ENDPOINTS=', endpoints), ...given('ANNALS_PREFIX=', prefix)];
    return [...variables, commandName(), ...given('--context ', this.#namedEndpoints() ? undefined : context)].join(
      ' ',
    );
  }

  /** The format that `-o` chose among those that this command has. The first is the default. */
  format<const F extends Format>(...supported: [F, ...F[]]): F {
    const { output = supported[0] } = this.globals;
    const found = supported.find((format) => format === output);
    if (!found) throw usageError(`This command has no -o ${output}. Choose from ${supported.join(', ')}.`);
    return found;
  }

  /** Where the registry is: by flag, else by environment, else as a running `annals dev` has it. */
  async target(): Promise<{ endpoints: string; prefix: string | undefined; actor: string | undefined }> {
    const dev = await this.#runningDev();
    const endpoints = this.#namedEndpoints() ?? dev?.endpoints.join(',');
    const { context, actor, prefix = process.env.ANNALS_PREFIX || dev?.prefix } = this.globals;
    if (endpoints !== undefined) return { endpoints, prefix, actor };
    const start = `${commandName()} dev${context === undefined ? '' : ` --context ${shellWord(context)}`}`;
    throw usageError(`No registry is named. Pass --endpoints, set ANNALS_ENDPOINTS, or start one with: ${start}`);
  }

  /** Connects to the registry until the command ends. Its warnings go to standard error. */
  async connect(options: ConnectOptions = {}): Promise<Registry> {
    const target = options.endpoints ? { actor: this.globals.actor, prefix: this.globals.prefix } : await this.target();
    const { connect } = await import('../store/registry.ts');
    const hasKeyring = process.env.ANNALS_KEYRING || process.env.ANNALS_KEYRING_FILE;
    const keyring = 'endpoints' in target && !hasKeyring ? await findDevKeyring(target.endpoints) : undefined;
    // If connecting fails, the error says all that the warnings before it would.
    const logger = new TerminalLogger({ muted: true });
    // The signal only ends the wait. Given to `connect`, it would close the registry before those who use it have stopped.
    const registry = await abortable(connect({ logger, keyring, ...target, ...options }), this.signal);
    logger.muted = false;
    this.#adopt(registry.engine.context.clock);
    this.defer(() => registry.close());
    return registry;
  }

  /** Says on standard error which registry is about to be changed. */
  async nameTarget(registry: Pick<Registry, 'prefix'>): Promise<void> {
    const { endpoints } = await this.target();
    note(`Registry ${registry.prefix} at ${endpoints}${(await this.#runningDev()) ? ' (annals dev)' : ''}`);
  }

  /** Where the cluster is, for `createClientSet`: by flag, else by KUBECONFIG, else as a running `annals dev` has it. */
  async cluster(): Promise<{ kubeconfig: string | undefined; context: string | undefined }> {
    const { kubeconfig, context } = this.globals;
    const named = kubeconfig ?? (process.env.KUBECONFIG || undefined);
    const dev = await this.#runningDev();
    if (!dev || (named !== undefined && named !== dev.kubeconfig)) return { kubeconfig, context };
    return { kubeconfig: dev.kubeconfig, context: dev.context };
  }

  /** From here on, times are read and shown by the registry's clock. */
  #adopt(clock: Clock): void {
    followClock(clock);
    // The command's own options are among these.
    for (const value of Object.values(this.globals)) if (value instanceof Date) clock.place(value);
    if (!clock.skew) return;
    warn(
      `This machine's clock is ${formatDuration(Math.abs(clock.skew))} ${clock.skew > 0 ? 'ahead of' : 'behind'} etcd's.`,
    );
  }

  #namedEndpoints(): string | undefined {
    return this.globals.endpoints ?? (process.env.ANNALS_ENDPOINTS || undefined);
  }

  /** A user who names a registry does not mean a running `annals dev`, nor its cluster. */
  async #runningDev(): Promise<RunningDev | undefined> {
    if (this.#namedEndpoints() !== undefined) return undefined;
    return (this.#dev ??= findRunningDev({ context: this.globals.context }));
  }

  #listen(): void {
    let first: number | undefined;
    for (const name of SIGNALS) {
      process.on(name, () => {
        const interruption = new Interruption(name);
        first ??= performance.now();
        if (performance.now() - first > ECHO_MS) process.exit(interruption.exitCode);
        this.#stopping.abort(interruption);
      });
    }
    onOutputFailure((error) => this.fail(error ?? new Interruption('SIGPIPE')));
    process.on('uncaughtException', (error) => process.exit(report(error)));
  }
}
