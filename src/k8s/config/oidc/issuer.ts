import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { after, childOf, formatWait } from '../../../async/index.ts';
import { AnnalsError, type ErrorCode, messageOf } from '../../../errors/index.ts';
import { type Fields, isFields } from '../../../text/index.ts';
import { secureContextOf } from '../../../tls/index.ts';
import { createAgent, isLoopbackUrl, proxyFromEnvironment } from '../../http/agents.ts';

/** This is shorter than a request's default deadline, so that a silent issuer is named as the cause. */
const REFRESH_TIMEOUT = 20_000;
const MOST_REDIRECTS = 10;
const MOST_CHARACTERS = 2 ** 20;

/** The `config` of a kubeconfig's `oidc` auth-provider. */
export type OidcSettings = Record<string, string | undefined>;

/** The tokens of a login, under the names that they have in {@link OidcSettings}. */
export type OidcTokens = { 'id-token': string; 'refresh-token': string };

interface Answer {
  status: number;
  location: string | undefined;
  /** Empty unless the body is a JSON object. */
  fields: Fields;
}

function parseFields(text: string): Fields {
  try {
    const value: unknown = JSON.parse(text);
    return isFields(value) ? value : {};
  } catch {
    return {};
  }
}

function failure(code: ErrorCode, problem: string, cause?: unknown): AnnalsError {
  return new AnnalsError(code, `The oidc login cannot be refreshed: ${problem}`, { cause });
}

/** An issuer that is busy or broken may recover, so that is not reported as `otherwise`. */
function codeOf({ status }: Answer, otherwise: ErrorCode): ErrorCode {
  return status === 429 || status >= 500 ? 'UNAVAILABLE' : otherwise;
}

async function authorityOf(settings: OidcSettings): Promise<string | undefined> {
  const { 'idp-certificate-authority-data': data, 'idp-certificate-authority': path } = settings;
  if (data) return Buffer.from(data, 'base64').toString();
  if (!path) return undefined;
  return readFile(path, 'utf8').catch((cause: unknown) => {
    throw failure('INVALID', `its idp-certificate-authority cannot be read: ${messageOf(cause)}`, cause);
  });
}

/** Sends requests to one issuer. */
class Issuer {
  readonly #tls: { ca: string | undefined };
  readonly #signal: AbortSignal;

  constructor(ca: string | undefined, signal: AbortSignal) {
    this.#tls = { ca };
    this.#signal = signal;
  }

  /** Finds the address that hands out tokens, by OpenID Connect discovery. */
  async tokenEndpoint(issuerUrl: string): Promise<string> {
    let address = `${issuerUrl.replace(/\/$/, '')}/.well-known/openid-configuration`;
    let answer = await this.send(address);
    for (let redirects = 0; answer.location && redirects < MOST_REDIRECTS; redirects++) {
      address = answer.location;
      answer = await this.send(address);
    }
    const { token_endpoint: endpoint } = answer.fields;
    if (typeof endpoint === 'string') return endpoint;
    const problem = `${address} answered with status ${answer.status} and no token_endpoint. Check idp-issuer-url.`;
    throw failure(codeOf(answer, 'INVALID'), problem);
  }

  /** Sends a GET, or with `form` a POST. */
  async send(address: string, form?: Record<string, string>, authorization?: string): Promise<Answer> {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url || !(url.protocol === 'https:' || (url.protocol === 'http:' && isLoopbackUrl(url)))) {
      throw failure('INVALID', `"${address}" is not an https address. Check idp-issuer-url.`);
    }
    const agent = await createAgent(url, { proxy: proxyFromEnvironment(url, process.env), maxSockets: 1 });
    try {
      const secure = url.protocol === 'https:' && { secureContext: secureContextOf(this.#tls) };
      const headers = {
        accept: 'application/json',
        'user-agent': 'annals',
        ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
        ...(authorization && { authorization }),
      };
      const options = { ...secure, agent, headers, method: form ? 'POST' : 'GET', signal: this.#signal };
      const request = (secure ? https : http).request(url, options).on('error', () => {});
      request.end(form && new URLSearchParams(form).toString());
      const [response] = (await once(request, 'response', { signal: this.#signal })) as [http.IncomingMessage];
      let text = '';
      for await (const part of response.setEncoding('utf8')) if ((text += part).length > MOST_CHARACTERS) break;
      const { location } = response.headers;
      return {
        status: response.statusCode ?? 0,
        location: location && new URL(location, url).href,
        fields: parseFields(text),
      };
    } catch (cause) {
      this.#signal.throwIfAborted();
      const problem = `${url.origin} cannot be reached: ${messageOf(cause)}.`;
      if (isFields(cause) && /CERT|SIGNATURE/.test(String(cause.code))) {
        throw failure('INVALID', `${problem} Check idp-certificate-authority.`, cause);
      }
      throw failure('UNAVAILABLE', `${problem} Check that the issuer is up.`, cause);
    } finally {
      agent.destroy();
    }
  }
}

/** Words an issuer's refusal. Some issuers repeat what they were sent, so the secrets are taken out. */
function refusal(answer: Answer, secrets: readonly string[]): AnnalsError {
  const said = [answer.fields.error, answer.fields.error_description].filter((text) => typeof text === 'string');
  let reason = said.join(': ');
  for (const secret of secrets.filter(Boolean)) reason = reason.replaceAll(secret, '(hidden)');
  reason = reason.replaceAll(/[\s\p{Cc}]+/gu, ' ').slice(0, 200);
  const code = codeOf(answer, 'FORBIDDEN');
  const advice = code === 'FORBIDDEN' ? 'Log in again.' : 'Try again later.';
  return failure(code, `the issuer answered with status ${answer.status}${reason && ` (${reason})`}. ${advice}`);
}

/** Trades the refresh token for a new ID token. The issuer may replace the refresh token too. */
export async function refreshTokens(settings: OidcSettings, signal: AbortSignal): Promise<OidcTokens> {
  const required = (name: string): string => {
    const value = settings[name];
    if (value) return value;
    throw failure('FORBIDDEN', `it has no valid id-token, and no ${name} to get one with. Log in again.`);
  };
  const [refreshToken, issuerUrl, id] = [required('refresh-token'), required('idp-issuer-url'), required('client-id')];
  const { 'client-secret': secret = '' } = settings;
  const scope = childOf(signal);
  const cancelDeadline = after(REFRESH_TIMEOUT, () =>
    scope.abort(failure('UNAVAILABLE', `${issuerUrl} did not answer in ${formatWait(REFRESH_TIMEOUT)}.`)),
  );
  try {
    const issuer = new Issuer(await authorityOf(settings), scope.signal);
    const endpoint = await issuer.tokenEndpoint(issuerUrl);
    const grant = { grant_type: 'refresh_token', refresh_token: refreshToken };
    const pair = Buffer.from(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`).toString('base64');
    // Issuers take the client's name either in a header or in the form. Like kubectl, this tries both.
    let answer = await issuer.send(endpoint, grant, `Basic ${pair}`);
    if (answer.status !== 200) {
      answer = await issuer.send(endpoint, { ...grant, client_id: id, ...(secret && { client_secret: secret }) });
    }
    if (answer.status !== 200) throw refusal(answer, [refreshToken, secret]);
    const { id_token: idToken, refresh_token: next } = answer.fields;
    if (typeof idToken !== 'string' || idToken === '') {
      throw failure('FORBIDDEN', 'the issuer sent no id_token. Log in again, with the scope "openid".');
    }
    return { 'id-token': idToken, 'refresh-token': typeof next === 'string' && next ? next : refreshToken };
  } finally {
    cancelDeadline();
    scope.abort();
  }
}
