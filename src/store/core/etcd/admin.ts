import { hasCode, messageOf } from '../../../errors/index.ts';
import type { CoreParts } from '../parts.ts';
import type { Etcd, EtcdSettings } from './client.ts';
import { MemberConnection } from './connection.ts';
import { isFault, LearnerError } from './errors.ts';
import type { Range } from './types.ts';
import { identityIn, quotaIn, readWebPage, type WebPage } from './web-pages.ts';
import { keyBytes } from './wire.ts';

type Needs = Pick<CoreParts, 'settings' | 'etcd'>;

const STATUS_MS = 5000;
/** The time allowed for compacting or defragmenting, which is enough for a few gigabytes on a slow disk. */
const LONG_MS = 600_000;
const DELETES_IN_FLIGHT = 64;

/**
 * One etcd member. A member that does not answer has only its names and `error`. A member that answers, but does not
 * give its status to this etcd user, has no `version` and no sizes.
 */
export interface MemberStatus {
  /** In hexadecimal, as etcdctl shows it. */
  id: string;
  name: string;
  endpoint: string;
  leader: boolean;
  /** Set for a learner, which copies the data but has no vote, and cannot be defragmented by a client. */
  learner?: boolean;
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

interface RawMember {
  ID: string;
  name: string;
  clientURLs: string[];
  isLearner: boolean;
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

/** The calls that concern the whole etcd cluster, not just one prefix. */
export class EtcdAdmin {
  readonly #etcd: Etcd;
  readonly #settings: EtcdSettings;
  readonly #signal: AbortSignal | undefined;

  constructor({ etcd, settings }: Needs, signal?: AbortSignal) {
    this.#etcd = etcd;
    this.#settings = settings;
    this.#signal = signal;
  }

  /** The status of every member. A member is asked at our endpoint for it, or else at the URL that it advertises. */
  async members(): Promise<MemberStatus[]> {
    const [{ members }, ours] = await Promise.all([
      this.#etcd.call<{ members: RawMember[] }>('Cluster', 'memberList', {}, { signal: this.#signal }),
      Promise.all(this.#settings.endpoints.map((endpoint) => this.#statusAt(endpoint))),
    ]);
    const found = members.map(async (member): Promise<MemberStatus> => {
      const status = await this.#statusOf(member, ours);
      return member.isLearner ? { ...status, learner: true } : status;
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

  /** Compacts etcd, and returns once the space is free inside its file. It is no error if that was done already. */
  async compact(rev: number): Promise<void> {
    const request = { revision: this.#etcd.wire.rawRevision(rev), physical: true };
    try {
      await this.#etcd.call('KV', 'compact', request, { attempt: LONG_MS, timeout: LONG_MS, signal: this.#signal });
    } catch (error) {
      if (!isFault(error, 'compacted')) throw error;
    }
  }

  /**
   * Defragments the voting members in turn, the leader last, and clears the NOSPACE alarm. Each stops answering
   * meanwhile. Learners refuse the call, so they are passed over, and are not among the members returned.
   */
  async defragmentAll(onMember?: (name: string) => void): Promise<{ members: MemberStatus[]; alarmCleared: boolean }> {
    const members = (await this.members()).filter(({ learner }) => !learner);
    members.sort((a, b) => Number(a.leader) - Number(b.leader));
    for (const { name, endpoint } of members.filter(({ error }) => error === undefined)) {
      onMember?.(name);
      await this.#callAt(endpoint, 'defragment', LONG_MS);
    }
    const full = (await this.alarms()).filter(({ alarm }) => alarm === 'NOSPACE');
    for (const { member } of full) {
      const request = { action: 'Deactivate', memberID: BigInt(`0x${member}`).toString(), alarm: 'Nospace' };
      await this.#etcd.call('Maintenance', 'alarm', request, { signal: this.#signal });
    }
    return { members, alarmCleared: full.length > 0 };
  }

  /** Deletes the keys in each range, by plain deletes: a full etcd 3.4 refuses any transaction. */
  async deleteRanges(ranges: readonly Range[]): Promise<void> {
    for (let next = 0; next < ranges.length; next += DELETES_IN_FLIGHT) {
      const requests = ranges
        .slice(next, next + DELETES_IN_FLIGHT)
        .map(({ start, end }) => ({ key: keyBytes(start), range_end: keyBytes(end) }));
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
  async compactsItself(endpoint: string): Promise<boolean> {
    const { text } = await this.#page(endpoint, '/debug/vars');
    const commandLine = /^"cmdline": (.*)$/m.exec(text)?.[1] ?? '';
    return /-auto-compaction-retention(=|",\s*")[\d.]*[1-9]/.test(commandLine);
  }

  /** Finds a member among the statuses of our endpoints, or else asks it at the URL that it advertises. */
  async #statusOf({ ID, name, clientURLs }: RawMember, ours: readonly MemberStatus[]): Promise<MemberStatus> {
    const id = hex(ID);
    const scheme = `${new URL(this.#etcd.endpoint).protocol}//`;
    const endpoint = clientURLs.find((url) => url.startsWith(scheme));
    const absent = (error: string): MemberStatus => ({ id, name, endpoint: endpoint ?? '', leader: false, error });
    const known = ours.find((status) => status.id === id) ?? ours.find((status) => status.endpoint === endpoint);
    const status = known ?? (endpoint === undefined ? undefined : await this.#statusAt(endpoint));
    if (!status) return absent(`It advertises no ${scheme} URL. Add its address to the endpoints.`);
    if (status.error !== undefined) return absent(status.error);
    // An advertised address, such as localhost, may lead to quite another etcd from here.
    if (status.id !== '' && status.id !== id)
      return absent('Another etcd answers there. Add its address to the endpoints.');
    return { ...status, id, name, quotaBytes: quotaIn(await this.#page(status.endpoint, '/metrics')) };
  }

  async #statusAt(endpoint: string): Promise<MemberStatus> {
    try {
      const { header, leader, version, dbSize, dbSizeInUse } = await this.#callAt<RawStatus>(endpoint, 'status');
      const sizes = { dbBytes: Number(dbSize), usedBytes: Number(dbSizeInUse) };
      return { id: hex(header.member_id), name: '', endpoint, leader: leader === header.member_id, version, ...sizes };
    } catch (error) {
      this.#signal?.throwIfAborted();
      // Some versions of etcd give their status only to root, and a learner refuses every login. Neither is a fault.
      if (hasCode(error, 'FORBIDDEN') || error instanceof LearnerError) {
        return { ...identityIn(await this.#page(endpoint, '/metrics')), name: '', endpoint };
      }
      return { id: '', name: '', endpoint, leader: false, error: messageOf(error) };
    }
  }

  async #callAt<R>(endpoint: string, method: string, timeout = STATUS_MS): Promise<R> {
    const connection = new MemberConnection(endpoint, this.#settings);
    try {
      return await connection.call<R>('Maintenance', method, {}, { timeout, signal: this.#signal });
    } finally {
      connection.close();
    }
  }

  #page(endpoint: string, path: string): Promise<WebPage> {
    return readWebPage(endpoint + path, this.#settings, STATUS_MS, this.#signal);
  }
}
