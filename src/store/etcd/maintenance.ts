import { get as getHttp } from 'node:http';
import { get as getHttps } from 'node:https';
import { messageOf } from '../../errors/index.ts';
import type { Etcd, EtcdSettings } from './client.ts';
import { Connection } from './connection.ts';
import { isFault } from './errors.ts';
import { under } from './types.ts';
import { keyBytes } from './wire.ts';

const STATUS_MS = 5000;
/** Compacting or defragmenting a few gigabytes on a slow disk. */
const LONG_MS = 600_000;
const DELETES_IN_FLIGHT = 64;
const MOST_PAGE_BYTES = 8 * 2 ** 20;

/** One etcd member. One that does not answer has only `error` beside its names. */
export interface MemberStatus {
  /** In hexadecimal, as etcdctl shows it. */
  id: string;
  name: string;
  endpoint: string;
  leader: boolean;
  version?: string;
  /** The size of its file, which is what the quota limits, and how much of that is in use. */
  dbBytes?: number;
  usedBytes?: number;
  /** Absent if the member does not serve /metrics on its client URL. */
  quotaBytes?: number;
  error?: string;
}

/** An alarm that a member has raised. */
export interface Alarm {
  /** The member's id. */
  member: string;
  /** `NOSPACE` or `CORRUPT`. */
  alarm: string;
}

interface RawStatus {
  header: { member_id: string };
  version: string;
  leader: string;
  dbSize: string;
  dbSizeInUse: string;
}

function hex(id: string): string {
  return BigInt(id).toString(16);
}

/** What concerns the whole etcd cluster rather than one prefix. */
export class Maintenance {
  readonly #etcd: Etcd;
  readonly #settings: EtcdSettings;
  readonly #signal: AbortSignal | undefined;

  constructor({ etcd, settings }: { etcd: Etcd; settings: EtcdSettings }, signal?: AbortSignal) {
    this.#etcd = etcd;
    this.#settings = settings;
    this.#signal = signal;
  }

  /** Every member, reached at one of our endpoints if it is behind one, and else where it says that it listens. */
  async members(): Promise<MemberStatus[]> {
    type Listed = { members: { ID: string; name: string; clientURLs: string[] }[] };
    const { endpoints } = this.#settings;
    const [{ members }, ours] = await Promise.all([
      this.#etcd.call<Listed>('Cluster', 'memberList', {}, { signal: this.#signal }),
      Promise.all(endpoints.map((endpoint) => this.#statusAt(endpoint))),
    ]);
    const scheme = `${new URL(endpoints[0]!).protocol}//`;
    const found = members.map(async ({ ID, name, clientURLs }): Promise<MemberStatus> => {
      const id = hex(ID);
      const endpoint = clientURLs.find((url) => url.startsWith(scheme));
      const absent = (error: string): MemberStatus => ({ id, name, endpoint: endpoint ?? '', leader: false, error });
      const known = ours.find((status) => status.id === id) ?? ours.find((status) => status.endpoint === endpoint);
      const status = known ?? (endpoint === undefined ? undefined : await this.#statusAt(endpoint));
      if (!status) return absent(`It advertises no ${scheme} URL. Add its address to the endpoints.`);
      // An advertised address, such as localhost, may lead to quite another etcd from here.
      if (status.id !== id)
        return absent(status.error ?? 'Another etcd answers there. Add its address to the endpoints.');
      return { ...status, name, quotaBytes: await this.#quotaAt(status.endpoint) };
    });
    return (await Promise.all(found)).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async alarms(): Promise<Alarm[]> {
    type Listed = { alarms: { memberID: string; alarm: string }[] };
    const { alarms } = await this.#etcd.call<Listed>(
      'Maintenance',
      'alarm',
      { action: 'Get' },
      { signal: this.#signal },
    );
    return alarms.map(({ memberID, alarm }) => ({ member: hex(memberID), alarm: alarm.toUpperCase() }));
  }

  /** Clears a member's NOSPACE alarm. */
  async disarm(member: string): Promise<void> {
    const request = { action: 'Deactivate', memberID: BigInt(`0x${member}`).toString(), alarm: 'Nospace' };
    await this.#etcd.call('Maintenance', 'alarm', request, { signal: this.#signal });
  }

  /** Returns once the space is free inside the file. To be compacted that far already is fine. */
  async compact(rev: number): Promise<void> {
    const request = { revision: this.#etcd.wire.rawRevision(rev), physical: true };
    try {
      await this.#etcd.call('KV', 'compact', request, { attempt: LONG_MS, timeout: LONG_MS, signal: this.#signal });
    } catch (error) {
      if (!isFault(error, 'compacted')) throw error;
    }
  }

  /** The member answers nobody while this runs. */
  async defragment({ endpoint }: MemberStatus): Promise<void> {
    await this.#callAt(endpoint, 'defragment', LONG_MS);
  }

  /** Deletes the keys that begin with each prefix, by plain deletes: a full etcd 3.4 refuses any transaction. */
  async deleteUnder(prefixes: readonly string[]): Promise<void> {
    for (let next = 0; next < prefixes.length; next += DELETES_IN_FLIGHT) {
      const requests = prefixes
        .slice(next, next + DELETES_IN_FLIGHT)
        .map((prefix) => ({ key: keyBytes(prefix), range_end: keyBytes(under(prefix).end) }));
      await Promise.all(requests.map((request) => this.#etcd.call('KV', 'deleteRange', request)));
    }
  }

  /** Whether etcd can still be read as of `rev`. */
  async holds(key: string, rev: number): Promise<boolean> {
    try {
      await this.#etcd.range({ get: key, rev, countOnly: true }, { signal: this.#signal });
      return true;
    } catch (error) {
      if (isFault(error, 'compacted')) return false;
      throw error;
    }
  }

  /** Whether the member's command line turns auto-compaction on. Its environment and its file cannot be seen. */
  async compactsItself({ endpoint }: MemberStatus): Promise<boolean> {
    const commandLine = /^"cmdline": (.*)$/m.exec(await this.#page(endpoint, '/debug/vars'))?.[1] ?? '';
    return /-auto-compaction-retention(=|",\s*")[\d.]*[1-9]/.test(commandLine);
  }

  async #statusAt(endpoint: string): Promise<MemberStatus> {
    try {
      const { header, leader, version, dbSize, dbSizeInUse } = await this.#callAt<RawStatus>(endpoint, 'status');
      const sizes = { dbBytes: Number(dbSize), usedBytes: Number(dbSizeInUse) };
      return { id: hex(header.member_id), name: '', endpoint, leader: leader === header.member_id, version, ...sizes };
    } catch (error) {
      this.#signal?.throwIfAborted();
      return { id: '', name: '', endpoint, leader: false, error: messageOf(error) };
    }
  }

  /** Before 3.6, etcd tells its quota nowhere else. */
  async #quotaAt(endpoint: string): Promise<number | undefined> {
    const quota = /^etcd_server_quota_backend_bytes (\S+)$/m.exec(await this.#page(endpoint, '/metrics'))?.[1];
    return Number(quota) > 0 ? Number(quota) : undefined;
  }

  async #callAt<R>(endpoint: string, method: string, timeout = STATUS_MS): Promise<R> {
    const connection = new Connection(endpoint, this.#settings);
    try {
      return await connection.call<R>('Maintenance', method, {}, { timeout, signal: this.#signal });
    } finally {
      connection.close();
    }
  }

  /** A page that etcd serves beside its API. Empty if it does not. */
  #page(endpoint: string, path: string): Promise<string> {
    const { ca, cert, key, serverName } = this.#settings.tls ?? {};
    const signal = AbortSignal.any([AbortSignal.timeout(STATUS_MS), ...(this.#signal ? [this.#signal] : [])]);
    const options = { ca, cert, key, servername: serverName, agent: false, signal };
    return new Promise((resolve) => {
      let text = '';
      const request = (endpoint.startsWith('https:') ? getHttps : getHttp)(endpoint + path, options, (response) => {
        response.setEncoding('utf8').on('data', (part: string) => {
          if ((text += part).length > MOST_PAGE_BYTES) request.destroy();
        });
        response.on('close', () => resolve(response.complete ? text : ''));
      });
      request.on('error', () => resolve(''));
    });
  }
}
