import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { AnnalsError } from '../../errors/index.ts';

/** A URL's host, without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

/** Whether `url` names this machine. */
export function isLoopbackUrl(url: URL): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/.test(hostOf(url));
}

function inSubnet(host: string, cidr: string): boolean {
  const [network = '', bits] = cidr.split('/');
  const version = isIP(host);
  if (version === 0 || version !== isIP(network) || !(Number(bits) <= (version === 4 ? 32 : 128))) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(bits), family);
  return subnet.check(host, family);
}

function isExempt(server: URL, rule: string): boolean {
  const host = hostOf(server);
  if (rule === '*' || rule === host) return true;
  if (rule.includes('/')) return inSubnet(host, rule);
  const port = server.port || (server.protocol === 'https:' ? '443' : '80');
  const domain = rule.replace(/^\*/, '').replace(new RegExp(`:${port}$`), '');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${server.hostname}`.endsWith(`.${domain}`);
}

/** The proxy that the environment names for `server`, by the rules that kubectl follows. */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const read = (name: string): string | undefined => env[name] || env[name.toLowerCase()] || undefined;
  const rules = (read('NO_PROXY') ?? '').toLowerCase().match(/[^\s,]+/g) ?? [];
  if (isLoopbackUrl(server) || rules.some((rule) => isExempt(server, rule))) return undefined;
  return read(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
}

/** A pool of kept-alive connections to `server`, through `proxy` if there is one. */
export async function createAgent(
  server: URL,
  { proxy, maxSockets, tlsServerName }: { proxy?: string; maxSockets: number; tlsServerName?: string },
): Promise<http.Agent> {
  // Idle connections are dropped well before the server or a load balancer would drop them.
  const options = { keepAlive: true, maxSockets, timeout: 30_000 };
  const secure = server.protocol === 'https:';
  if (!proxy) return secure ? new https.Agent(options) : new http.Agent(options);
  const url = proxy.includes('://') ? proxy : `http://${proxy}`;
  if (!/^(https?|socks5h?):/.test(url) || !URL.canParse(url)) {
    throw new AnnalsError('INVALID', 'The proxy must be an http, https or socks5 URL.');
  }
  if (url.startsWith('socks')) {
    const { SocksProxyAgent } = await import('socks-proxy-agent');
    // Left alone, this agent times out busy connections, and checks an IP address's certificate against "localhost".
    const socksOptions = {
      ...options,
      timeout: undefined,
      checkServerIdentity: (_: string, cert: PeerCertificate) =>
        checkServerIdentity(tlsServerName || hostOf(server), cert),
    };
    // As with kubectl, the proxy resolves the name.
    return new SocksProxyAgent(url.replace('socks5:', 'socks5h:'), socksOptions);
  }
  const { HttpProxyAgent, HttpsProxyAgent } = await import('hpagent');
  return new (secure ? HttpsProxyAgent : HttpProxyAgent)({ ...options, proxy: url });
}
