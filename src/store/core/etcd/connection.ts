import type { Duplex } from 'node:stream';
import { type ChannelOptions, Client, Metadata, type MethodDefinition, status } from '@grpc/grpc-js';
// Only etcd3's generated gRPC clients are used: its pool resends writes, and its watcher skips events.
import { Host } from 'etcd3/lib/connection-pool.js';
import { abortable, onAbort } from '../../../async/index.ts';
import { messageOf } from '../../../errors/index.ts';
import type { ConnectOptions, TlsOptions } from '../options.ts';
import { EtcdError, isFault, isTransientFault, translate, unavailable } from './errors.ts';
import { letGo } from './let-go.ts';
import { Sockets } from './sockets.ts';

export type EtcdService = 'KV' | 'Lease' | 'Watch' | 'Auth' | 'Maintenance' | 'Cluster';
/** gRPC's own type is avoided here, because users' programs would then have to compile gRPC's declarations. */
export type GrpcStream = Duplex & { cancel(): void };
export interface Security extends Pick<ConnectOptions, 'auth'> {
  /** The certificates for a new connection. */
  tls: () => TlsOptions;
}

type Method = Pick<MethodDefinition<object, unknown>, 'path' | 'requestSerialize' | 'responseDeserialize'>;

/** How long a member may be silent before it is given up for the next. Later tries get longer. */
export const ATTEMPT_MS = 2500;
/** How many times within its timeout a waiting call checks whether the member has answered any other call. */
const LOOKS = 4;
/** The cheapest request that only a working member with a leader answers. */
const PROBE = { key: Buffer.of(0), count_only: true };

export interface CallLimits {
  /** Milliseconds. */
  timeout: number;
  /** The milliseconds that the call may take instead, as long as the member keeps answering other calls. */
  ifBusy?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** A member was too slow with one call while it answered others. That is no reason to give it up. */
export class BusyError extends EtcdError {
  constructor(endpoint: string, options?: ErrorOptions) {
    const message = `etcd at ${endpoint} is busy: it did not answer in time. Try again, or raise the timeout.`;
    super('uncertain', 'UNAVAILABLE', message, options);
  }
}

const CHANNEL: ChannelOptions = {
  'grpc.max_receive_message_length': -1,
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.service_config_disable_resolution': 1,
  'grpc-node.flow_control_window': 8 * 2 ** 20,
};

function asIs(bytes: object): Buffer {
  return bytes as Buffer;
}

/** A member without a leader then fails calls and watches at once, instead of hanging. */
function requireLeader(): Metadata {
  const metadata = new Metadata();
  metadata.set('hasleader', 'true');
  return metadata;
}

/** One connection to one member. After a fault it is closed and never used again. */
export class MemberConnection {
  readonly endpoint: string;
  /** The member has answered on this connection. */
  proven = false;
  /** How many calls the member has answered on this connection, if only with a refusal. */
  answers = 0;
  readonly #host: Host;
  readonly #client: Client;
  readonly #sockets: Sockets;
  readonly #auth: Security['auth'];
  readonly #open = new Set<{ cancel(): void }>();
  #metadata: Metadata | Promise<Metadata> | undefined;
  #probing = false;
  #closed = false;

  constructor(endpoint: string, { tls, auth }: Security) {
    this.endpoint = endpoint;
    this.#auth = auth;
    this.#sockets = new Sockets(endpoint, tls);
    const { credentials } = this.#sockets;
    // All services share this client's channel, so that one probe speaks for calls and watches alike.
    this.#client = new Client(endpoint.replace(/^https?:\/\//, ''), credentials, CHANNEL);
    // etcd3 only describes the methods. It may have been installed with another copy of gRPC, which would refuse our
    // credentials if it had to open a channel.
    this.#host = new Host(endpoint, credentials, { channelOverride: this.#client.getChannel() });
  }

  /**
   * Sends one request, once. Only a refused token, which etcd checks before applying anything, is retried. A request
   * given as bytes is answered with bytes.
   */
  async call<R>(service: EtcdService, method: string, request: object, attempt: CallLimits): Promise<R> {
    for (let renewed = false; ; renewed = true) {
      const login = this.#login(attempt.timeout);
      try {
        const metadata = login instanceof Metadata ? login : await abortable(login, attempt.signal);
        return await this.#send<R>(service, method, request, metadata, attempt);
      } catch (error) {
        if (renewed || !this.#auth || !isFault(error, 'token')) throw error;
        if (this.#metadata === login) this.forgetToken();
      }
    }
  }

  /** Opens a stream, which ends with an error when the connection is closed. With `raw`, it is read as bytes. */
  async stream(service: EtcdService, method: string, raw = false): Promise<GrpcStream> {
    const metadata = await this.#login(ATTEMPT_MS);
    const { path, requestSerialize, responseDeserialize } = this.#method(service, method);
    const read = raw ? asIs : responseDeserialize;
    const stream = this.#client.makeBidiStreamRequest(path, requestSerialize, read, metadata) as unknown as GrpcStream;
    this.#open.add(stream);
    stream.on('error', () => {}).on('status', () => this.#open.delete(stream));
    return stream;
  }

  forgetToken(): void {
    this.#metadata = undefined;
  }

  close(): void {
    this.#closed = true;
    for (const call of this.#open) call.cancel();
    this.#client.close();
    this.#sockets.destroy();
  }

  #login(timeout: number): Metadata | Promise<Metadata> {
    if (!this.#auth) return (this.#metadata ??= requireLeader());
    return (this.#metadata ??= this.#authenticate(this.#auth.username, this.#auth.password, timeout));
  }

  async #authenticate(name: string, password: string, timeout: number): Promise<Metadata> {
    const metadata = requireLeader();
    try {
      const request = { name, password };
      const reply = await this.#send<{ token: string }>('Auth', 'authenticate', request, metadata, { timeout });
      metadata.set('token', reply.token);
    } catch (error) {
      if (messageOf(error).includes('authentication is not enabled')) return metadata;
      this.forgetToken();
      throw isFault(error, 'uncertain')
        ? unavailable('unsent', this.endpoint, 'the login got no answer', error)
        : error;
    }
    return metadata;
  }

  #method(service: EtcdService, name: string): Method {
    if (this.#closed) throw unavailable('unsent', this.endpoint, 'the connection was closed');
    return (this.#host.getServiceClient(service) as Client & Record<string, Method>)[name]!;
  }

  #send<R>(service: EtcdService, method: string, request: object, metadata: Metadata, attempt: CallLimits): Promise<R> {
    return new Promise((resolve, reject) => {
      const options = { deadline: Date.now() + Math.max(attempt.timeout, attempt.ifBusy ?? 0) };
      let [heard, silentLooks] = [this.answers, 0];
      const { path, requestSerialize, responseDeserialize } = this.#method(service, method);
      const [write, read] = request instanceof Uint8Array ? [asIs, asIs] : [requestSerialize, responseDeserialize];
      const call = this.#client.makeUnaryRequest<object, unknown>(
        path,
        write,
        read,
        request,
        metadata,
        options,
        (error, reply) => {
          release();
          clearInterval(looking);
          this.#open.delete(call);
          if (!error) {
            this.proven = true;
            this.answers++;
            letGo(call);
            resolve(reply as R);
          } else reject(attempt.signal?.aborted ? attempt.signal.reason : this.#failure(error, silentLooks));
        },
      );
      // Silence is counted in checks, not by the clock, so that a pause of this process is not blamed on etcd.
      const looking = setInterval(() => {
        [heard, silentLooks] = [this.answers, heard === this.answers ? silentLooks + 1 : 0];
        if (silentLooks < LOOKS) this.#probe();
        else call.cancel();
      }, attempt.timeout / LOOKS);
      this.#open.add(call);
      const release = onAbort(attempt.signal, () => call.cancel());
    });
  }

  #failure(error: Error & { code: number }, silentLooks: number): EtcdError {
    if (silentLooks >= LOOKS) return unavailable('uncertain', this.endpoint, 'it did not answer in time', error);
    const isSlow = error.code === status.DEADLINE_EXCEEDED && this.proven && silentLooks < LOOKS / 2;
    if (isSlow) return new BusyError(this.endpoint, { cause: error });
    const failure = translate(error, this.endpoint);
    if (!isTransientFault(failure)) this.answers++;
    return failure;
  }

  /** Gives a member that is slow with one call the chance to show that it is alive. */
  #probe(): void {
    if (this.#probing || !this.proven) return;
    this.#probing = true;
    const done = (): void => void (this.#probing = false);
    this.call('KV', 'range', PROBE, { timeout: ATTEMPT_MS }).then(done, done);
  }
}
