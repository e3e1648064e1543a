import { createHmac } from 'node:crypto';
import { abortable, formatWait, parseRetryAfter, sleep } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import { printJson } from '../../text/index.ts';
import { FORMATS, type NotifyFormat, type Sender } from './formats.ts';
import type { Notification } from './types.ts';

// A webhook's URL is a secret. No error in this file may quote it, or quote an error or an answer that could.

const ANSWER_MS = 15_000;
/** Slack allows one message a second. That is also the least wait after a 429 that names none. */
const PACE_MS = 1000;
const LONGEST_RETRY_AFTER_MS = 3_600_000;
const SHORTEST_KEY = 24;
/** The statuses below 500 with which a receiver asks for another try. A 407 is a proxy's, and refuses no message. */
const TRY_AGAIN = new Set([407, 408, 425, 429]);

/** The way to a receiver. Its `fetch` must not follow a redirect. */
interface Transport {
  fetch: (url: string, init: RequestInit) => Promise<Response>;
  isProxied: boolean;
}

export interface WebhookOptions {
  url: string;
  transport: Transport;
  /** Default: `slack` for Slack's own URLs, and otherwise `json`. */
  format?: NotifyFormat | undefined;
  /** One or more secrets of Standard Webhooks, separated by spaces or commas. Each message is signed with all of them. */
  secret?: string | undefined;
}

export function parseWebhookUrl(text: string): URL {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new AnnalsError(
    'INVALID',
    'The URL to post to must begin with https:// or http://, and have no quotes around it.',
  );
}

function parseKey(secret: string): Buffer {
  const base64 = secret.replace(/^whsec_/, '');
  const key = Buffer.from(base64, 'base64');
  if (/^[A-Za-z\d+/]+={0,2}$/.test(base64) && key.length >= SHORTEST_KEY) return key;
  const advice = 'To make one: echo "whsec_$(openssl rand -base64 32)"';
  throw new AnnalsError(
    'INVALID',
    `A signing secret is whsec_ followed by at least ${SHORTEST_KEY} bytes in base64. ${advice}`,
  );
}

/** The format for a URL, unless one was chosen. */
export function formatFor({ url, format }: Partial<WebhookOptions>): NotifyFormat {
  return format ?? (/^hooks\.slack(-gov)?\.com$/.test(URL.parse(url ?? '')?.hostname ?? '') ? 'slack' : 'json');
}

/** Why a request got no answer, by a code alone. The error's message may name the host. */
function describeFault(error: unknown, { isProxied }: Transport): string {
  const { code, message } = error as { code?: unknown; message?: string };
  const fault = `cannot be reached${isProxied ? ' through the proxy' : ''}`;
  const refusal = /^Bad response: (\d+)$/.exec(message ?? '')?.[1];
  if (refusal) return `${fault}, which answered ${refusal}`;
  if (typeof code !== 'string') return fault;
  const isUntrusted = /SELF_SIGNED|^UNABLE_TO_(GET_ISSUER|VERIFY)/.test(code);
  return `${fault} (${code})${isUntrusted ? ". To trust its certificate's authority, set SSL_CERT_FILE" : ''}`;
}

/** Posts messages to one URL. */
export class Webhook {
  readonly format: NotifyFormat;
  readonly #url: URL;
  readonly #transport: Transport;
  readonly #headers: Record<string, string>;
  readonly #keys: Buffer[];
  /** No request is sent before this value of `performance.now()`. */
  #notBefore = 0;

  constructor(options: WebhookOptions) {
    const url = (this.#url = parseWebhookUrl(options.url));
    this.#transport = options.transport;
    this.format = formatFor(options);
    const secrets = this.format === 'json' ? (options.secret?.match(/[^\s,]+/g) ?? []) : [];
    this.#keys = secrets.map(parseKey);
    this.#headers = { 'content-type': FORMATS[this.format].contentType };
    // The password leaves the URL, which an HTTP proxy may log.
    if (url.username || url.password) {
      this.#headers.authorization = `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`), 'latin1').toString('base64')}`;
      url.username = url.password = '';
    }
  }

  get isSigned(): boolean {
    return this.#keys.length > 0;
  }

  /** Waits for as long as the receiver has asked to be left alone. */
  async ready(signal: AbortSignal): Promise<void> {
    await sleep(this.#notBefore - performance.now(), signal);
  }

  /**
   * Posts a message once. Returns why it was refused for good, if it was, and throws if another try may help. It takes
   * no signal, because a request that is cut short would have to be repeated.
   */
  async post(message: Notification, sender: Sender): Promise<string | undefined> {
    const body = printJson(FORMATS[this.format].bodyOf(message, sender));
    const headers = { ...this.#headers, ...(this.format === 'json' && this.#signingHeaders(message.id, body)) };
    const signal = AbortSignal.timeout(ANSWER_MS);
    const answer = this.#transport.fetch(this.#url.href, { method: 'POST', headers, body, signal });
    // A request that waits for a proxy's tunnel does not heed its signal.
    const response = await abortable(answer, signal).catch((error: unknown) => {
      const fault = signal.aborted
        ? `did not answer within ${formatWait(ANSWER_MS)}`
        : describeFault(error, this.#transport);
      throw new AnnalsError('UNAVAILABLE', `The receiver ${fault}.`);
    });
    await response.body?.cancel().catch(() => {});
    const { ok, status } = response;
    const mayPass = status >= 500 || TRY_AGAIN.has(status);
    const asked = mayPass ? parseRetryAfter(response.headers.get('retry-after')) : undefined;
    const least = this.format === 'slack' || status === 429 ? PACE_MS : 0;
    this.#notBefore = performance.now() + Math.max(least, Math.min(asked ?? 0, LONGEST_RETRY_AFTER_MS));
    if (ok) return undefined;
    if (!mayPass) return `the receiver answered ${status}${adviceFor(status)}`;
    throw new AnnalsError(
      'UNAVAILABLE',
      `The receiver answered ${status}${asked ? `, and asked for a wait of ${formatWait(asked)}` : ''}.`,
    );
  }

  /** The headers of Standard Webhooks. The time is that of this try, so that a late retry is not taken for a replay. */
  #signingHeaders(id: string, body: string): Record<string, string> {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const sign = (key: Buffer): string =>
      `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`;
    const signature = this.#keys.map(sign).join(' ');
    return { 'webhook-id': id, 'webhook-timestamp': timestamp, ...(signature && { 'webhook-signature': signature }) };
  }
}

function adviceFor(status: number): string {
  if (status < 400) return ', and redirects are not followed. Give the final URL';
  if (status === 401 || status === 403) return '. Check the URL and the signing secret';
  return status === 404 || status === 410 ? '. Check that the webhook and its channel still exist' : '. Check --format';
}
