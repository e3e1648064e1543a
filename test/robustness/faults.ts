import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'annals';
import { expect, vi } from 'vitest';
import type { FaultProxy } from '../support/proxy.ts';
import type { Etcd } from '../support/registry.ts';
import type { PeerNetwork } from './peers.ts';
import type { Victim } from './processes.ts';
import type { Random } from './random.ts';

export interface Client {
  victim: Victim;
  /** Its way to each member. */
  proxies: FaultProxy[];
}

const WEIGHTS = {
  killMember: 2,
  freezeMember: 2,
  killClient: 1,
  freezeClient: 1,
  killKeeper: 1,
  freezeKeeper: 1,
  cut: 2,
  stall: 2,
  dropReplies: 3,
  compact: 4,
  isolateMember: 1,
  partTwoMembers: 1,
  fillEtcd: 1,
  trim: 2,
  purge: 1,
  killShipper: 1,
  killController: 1,
  archiveAway: 1,
  archiveSlow: 1,
};
export const FAULTS_IN_A_ROUND = Object.values(WEIGHTS).reduce((sum, weight) => sum + weight);

/** What the faults strike, beside the clients. */
interface Servers {
  etcd: Etcd;
  peers: PeerNetwork;
  /** The clients' way to the archive. */
  archive: FaultProxy;
}

/** Past an election, so that a leader which is cut off is replaced. */
const LEAST_PARTITION_MS = 2000;
/** Past the keeper's lease, so that another takes over before it wakes. */
const KEEPER_FREEZE_MS = 12_000;

/**
 * Injects faults that overlap. The seed fixes their order, targets and lengths; who is keeper is the run's own doing.
 * A fault waits for the last one on the same target to end, so two members may be down at once.
 */
export class Faults {
  readonly counts: Record<string, number> = {};
  readonly #kinds;
  readonly #running = new Map<object, Promise<void>>();

  constructor(
    readonly random: Random,
    readonly servers: Servers,
    readonly clients: Client[],
    readonly observer: Registry,
  ) {
    this.#kinds = random.rounds(WEIGHTS);
  }

  get total() {
    return Object.values(this.counts).reduce((sum, count) => sum + count, 0);
  }

  /** Starts the next fault, and returns when the one after it is due: on average after `pace` milliseconds. */
  async next(pace: number) {
    const { random } = this;
    const { etcd, peers, archive } = this.servers;
    const kind = this.#kinds.next().value;
    const [member, client] = [random.pick(etcd.members), random.pick(this.clients)];
    const [length, interval] = [random.between(200, 3500), random.between(pace / 4, (pace * 7) / 4)];
    const hold = async (target: object, begin: () => unknown, ms = length) => {
      await this.#running.get(target);
      const end: any = await begin();
      this.counts[kind] = (this.counts[kind] ?? 0) + 1;
      this.#running.set(target, end ? sleep(ms).then(end) : Promise.resolve());
    };
    const onProxies = (fault: 'cut' | 'stall' | 'dropReplies') =>
      hold(client.proxies, () => {
        for (const proxy of client.proxies) proxy[fault]();
        return () => client.proxies.forEach((proxy) => proxy.resume());
      });
    const { victim } = (await this.#holderOf(kind)) ?? client;
    const others = etcd.members.filter((other) => other !== member);
    const part = (from: typeof others) =>
      hold(
        peers,
        () => (peers.part(from.map(({ peerUrl }) => [member.peerUrl, peerUrl])), () => peers.part([])),
        LEAST_PARTITION_MS + length,
      );
    const onArchive = (begin: () => void) => hold(archive, () => (begin(), () => archive.resume()), 2 * length);
    // A member serves only with a quorum, so its start is not waited for here.
    const revive = () => void member.start().catch(() => {});
    await {
      killMember: () => hold(member, () => member.kill().then(() => revive)),
      freezeMember: () => hold(member, () => (member.freeze(), () => member.thaw())),
      killClient: () => hold(victim, () => victim.restart()),
      freezeClient: () => hold(victim, () => victim.freeze()),
      killKeeper: () => hold(victim, () => victim.restart()),
      freezeKeeper: () => hold(victim, () => victim.freeze(), length > 2500 ? KEEPER_FREEZE_MS : length),
      cut: () => onProxies('cut'),
      stall: () => onProxies('stall'),
      dropReplies: () => onProxies('dropReplies'),
      compact: () => hold(etcd, () => this.#compact()),
      isolateMember: () => part(others),
      partTwoMembers: () => part(others.slice(0, 1)),
      fillEtcd: () => hold(this.observer, () => this.#alarm('Activate').then(() => () => this.#alarm('Deactivate'))),
      trim: () => hold(victim, () => victim.order('ship')),
      purge: () => hold(victim, () => victim.order('purge')),
      killShipper: () => hold(victim, () => victim.order('ship').then(() => () => victim.restart())),
      killController: () => hold(victim, () => victim.restart()),
      archiveAway: () => onArchive(() => (archive.refuse(), archive.cut())),
      archiveSlow: () => onArchive(() => archive.stall()),
    }[kind]();
    await sleep(interval);
  }

  /** Waits until every fault has ended and every member serves. */
  async heal() {
    await Promise.all(this.#running.values());
    await Promise.all(this.servers.etcd.members.map((member) => member.start()));
  }

  /** The client that has the role which a fault is aimed at. Undefined between two holders, when any client will do. */
  async #holderOf(kind: keyof typeof WEIGHTS) {
    const { observer } = this;
    const holder = kind.endsWith('Keeper')
      ? observer.notes.get<{ actor: string }>('keeper').then((note) => note?.actor)
      : kind === 'killController'
        ? observer.controllers().then(([controller]) => controller?.leader)
        : undefined;
    return this.clients[Number.parseInt((await holder?.catch(() => undefined)) ?? '')];
  }

  /** etcd raises this alarm when it is full, and then refuses every write until the alarm is cleared. */
  async #alarm(action: 'Activate' | 'Deactivate') {
    const { etcd } = this.observer.engine;
    const send = async () => {
      await etcd.call('Maintenance', 'alarm', { action, memberID: '1', alarm: 'Nospace' });
      // Until the next write, an etcd 3.4 member that restarts applies the writes that the alarm refused, and then differs
      // from the others. `annals compact` also writes after it has cleared the alarm.
      if (action === 'Deactivate') await etcd.txn({ success: [{ put: 'any', value: Buffer.of() }] });
      const { alarms } = await etcd.call<{ alarms: unknown[] }>('Maintenance', 'alarm', { action: 'Get' });
      expect(alarms).toHaveLength(action === 'Activate' ? 1 : 0);
    };
    await vi.waitFor(send, { timeout: 120_000, interval: 200 });
  }

  async #compact() {
    const { etcd } = this.observer.engine;
    const { rev } = await etcd.range({ get: 'any' });
    await etcd.call('KV', 'compact', { revision: rev }).catch((error) => {
      if (error.fault !== 'compacted') throw error;
    });
  }
}
