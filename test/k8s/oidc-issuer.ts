import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export const CLIENT = { id: 'annals-test', secret: 'the client&secret' };

/** How the issuer treats one refresh token, and those that replace it. */
interface Habits {
  /** It takes the client's name only in the form, and not in a header. */
  wantsForm?: boolean;
  omitsIdToken?: boolean;
  isDown?: boolean;
  /** The seconds for which its ID tokens last. */
  life?: number;
}

/** An OpenID Connect issuer on loopback. Each refresh token works once, and is then replaced. */
export async function startIssuer(tls: { cert: Buffer; key: Buffer }) {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const grants = new Map<string, Habits>();
  const encode = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');

  function idToken(life = 3600) {
    const claims = {
      iss: url,
      aud: CLIENT.id,
      sub: 'oidc-user',
      jti: randomUUID(),
      exp: Math.floor(Date.now() / 1000) + life,
    };
    const signed = `${encode({ alg: 'RS256' })}.${encode(claims)}`;
    return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
  }

  function refreshToken(habits: Habits = {}) {
    const token = randomUUID();
    grants.set(token, habits);
    return token;
  }

  function exchange(form: URLSearchParams, authorization = ''): [number, object] {
    const token = form.get('refresh_token') ?? '';
    const habits = form.get('grant_type') === 'refresh_token' && grants.get(token);
    if (!habits) return [400, { error: 'invalid_grant', error_description: `${token} is not known` }];
    if (habits.isDown) return [503, {}];
    const header = Buffer.from(authorization.replace('Basic ', ''), 'base64').toString();
    const [id, secret] = habits.wantsForm
      ? [form.get('client_id'), form.get('client_secret')]
      : header.split(':').map((part) => decodeURIComponent(part.replaceAll('+', ' ')));
    if (id !== CLIENT.id || secret !== CLIENT.secret) return [401, { error: 'invalid_client' }];
    grants.delete(token);
    issuer.refreshes++;
    const next = { access_token: 'unused', token_type: 'Bearer', refresh_token: refreshToken(habits) };
    return [200, habits.omitsIdToken ? next : { ...next, id_token: idToken(habits.life) }];
  }

  const server = createServer(tls, (request, response) => {
    const answer = (status: number, body: object) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    const discovery = '/.well-known/openid-configuration';
    if (request.url === `/moved${discovery}`) response.writeHead(302, { location: discovery }).end();
    else if (request.url === discovery)
      answer(200, { issuer: url, jwks_uri: `${url}/keys`, token_endpoint: `${url}/token` });
    else if (request.url === '/keys') answer(200, { keys: [publicKey.export({ format: 'jwk' })] });
    else if (request.url !== '/token') answer(404, {});
    else
      void text(request).then((form) => answer(...exchange(new URLSearchParams(form), request.headers.authorization)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const issuer = { url, idToken, refreshToken, refreshes: 0, stop: () => server.close().closeAllConnections() };
  return issuer;
}
