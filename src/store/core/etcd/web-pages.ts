import { get as getHttp } from 'node:http';
import { get as getHttps } from 'node:https';
import { secureContextOf } from '../../../tls/index.ts';
import type { Security } from './connection.ts';

const MOST_PAGE_BYTES = 8 * 2 ** 20;

/** A page that etcd serves beside its API. */
export interface WebPage {
  /** Empty if the member does not serve it. */
  text: string;
  /** By the member's clock, in milliseconds since 1970, cut to whole seconds. */
  date?: number | undefined;
}

/** Reads a page, and never rejects. A proxy may serve only etcd's API, and the page is then empty. */
export function readWebPage(url: string, security: Security, timeout: number, signal?: AbortSignal): Promise<WebPage> {
  return new Promise((resolve) => {
    let text = '';
    const tls = url.startsWith('https:') && security.tls();
    const secure = tls && { secureContext: secureContextOf(tls), servername: tls.serverName };
    const request = (secure ? getHttps : getHttp)(url, { ...secure, agent: false, signal }, (response) => {
      const date = Date.parse(response.headers.date ?? '') || undefined;
      response.setEncoding('utf8').on('data', (part: string) => {
        if ((text += part).length > MOST_PAGE_BYTES) request.destroy();
      });
      response.on('close', () => resolve(response.complete ? { text, date } : { text: '' }));
    });
    const timer = setTimeout(() => request.destroy(), timeout);
    request.on('error', () => resolve({ text: '' })).on('close', () => clearTimeout(timer));
  });
}

/** The quota on a member's `/metrics`. Before 3.6, etcd tells it nowhere else. */
export function quotaIn({ text }: WebPage): number | undefined {
  const quota = Number(/^etcd_server_quota_backend_bytes (\S+)$/m.exec(text)?.[1]);
  return quota > 0 ? quota : undefined;
}

/** What a member's `/metrics` say about who it is. The id is in hexadecimal, and empty if the page does not give it. */
export function identityIn({ text }: WebPage): { id: string; leader: boolean } {
  const id = /^etcd_server_id\{server_id="([\da-f]+)"\} 1$/m.exec(text)?.[1] ?? '';
  return { id, leader: /^etcd_server_is_leader 1$/m.test(text) };
}
