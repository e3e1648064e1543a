import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'annals';
import type { FaultProxy } from '../support/proxy.ts';
import type { Etcd } from '../support/registry.ts';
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
};
export const FAULTS_IN_A_ROUND = Object.values(WEIGHTS).reduce((sum, weight) => sum + weight);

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
    readonly etcd: Etcd,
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
    const kind = this.#kinds.next().value;
    const [member, client] = [random.pick(this.etcd.members), random.pick(this.clients)];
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
    const { victim } = kind.endsWith('Keeper') ? ((await this.#keeper()) ?? client) : client;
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
      compact: () => hold(this.etcd, () => this.#compact()),
    }[kind]();
    await sleep(interval);
  }

  /** Waits until every fault has ended and every member serves. */
  async heal() {
    await Promise.all(this.#running.values());
    await Promise.all(this.etcd.members.map((member) => member.start()));
  }

  /** Undefined between keepers, when any client will do. */
  async #keeper() {
    const note = await this.observer.notes.get<{ actor: string }>('keeper').catch(() => undefined);
    return this.clients[Number.parseInt(note?.actor ?? '')];
  }

  async #compact() {
    const { etcd } = this.observer.engine;
    const { rev } = await etcd.range({ get: 'any' });
    await etcd.call('KV', 'compact', { revision: rev }).catch((error) => {
      if (error.fault !== 'compacted') throw error;
    });
  }
}
