// Those who use the gateways: clients that stream, readers, and people who ask in SQL.
import type { Client } from 'annals/client';
import { firstValueFrom, type Subscription } from 'rxjs';
import { filter, timeout } from 'rxjs/operators';
import type { Chores } from './chores.ts';
import { LOOK_BACK_MS } from './scale.ts';
import { workloadOf } from './team.ts';
import { idOf } from './witnesses.ts';

const PATHS = ['', 'pod', 'deployment', 'config', 'resource/Event', 'pod/team-0', 'pod/team-1', 'endpoint/team-0'];
const QUESTIONS = [
  'SELECT username, count(*) AS changes FROM changes GROUP BY ALL',
  'SELECT image, count(*) AS containers FROM containers GROUP BY ALL',
  "SELECT name, max(value->>'$.spec.template.spec.containers[0].image') FROM changes WHERE kind = 'Deployment' GROUP BY ALL",
  'SELECT reason, count(*) AS events FROM events GROUP BY ALL',
];

/** A streaming client, which notes all that it is given. */
export class Listener {
  readonly path: string;
  readonly heard: string[] = [];
  #cursor: string;
  #subscription: Subscription | undefined;

  constructor(path: string, cursor: string) {
    this.path = path;
    this.#cursor = cursor;
  }

  /** Goes on from its last cursor. */
  listenTo(gateway: Client): this {
    this.leave();
    this.#subscription = gateway.watch(this.path, { after: this.#cursor }).subscribe({
      next: (event) => {
        this.#cursor = event.cursor;
        if (event.type !== 'gap') this.heard.push(idOf(event));
      },
      error: (error) => console.log(`  FAILED: the stream of "${this.path}": ${String(error)}`),
    });
    return this;
  }

  leave(): void {
    this.#subscription?.unsubscribe();
  }
}

/** What SQL said of the changes to pods after one revision and up to another. */
export interface PodCount {
  since: number;
  until: number;
  count: number;
}

export class Audience implements Disposable {
  readonly listeners: Listener[];
  readonly podCounts: PodCount[] = [];
  readonly #gateways: readonly Client[];
  readonly #started = Date.now();
  /** The first changes gateway every few seconds. The second stays away until its cursor lies in the archive. */
  readonly #restless: Listener;
  readonly #absent: Listener;

  constructor(gateways: readonly Client[], cursor: string) {
    this.#gateways = gateways;
    [this.#restless, this.#absent] = [new Listener('', cursor), new Listener('pod', cursor)];
    const steady = gateways.flatMap((gateway) => PATHS.map((path) => new Listener(path, cursor).listenTo(gateway)));
    this.listeners = [...steady, this.#restless, this.#absent];
  }

  work(chores: Chores): void {
    chores.every(17_000, 'changes of gateway', async (turn) => this.#restless.listenTo(this.#gateway(turn)));
    chores.every(LOOK_BACK_MS, 'returns after an absence', async (turn) => {
      if (turn % 2 === 0) this.#absent.leave();
      else this.#absent.listenTo(this.#gateway(turn >> 1));
    });
    chores.every(10_000, 'visits', (turn) => {
      const { name, namespace } = workloadOf(turn);
      const state = this.#gateway(turn).watch(`pod/${namespace}/${name}`, { initial: true });
      return firstValueFrom(
        state.pipe(
          filter(({ type }) => type === 'synced'),
          timeout(60_000),
        ),
      );
    });
    chores.every(8000, 'reads', (turn) => this.#read(turn));
    chores.every(45_000, 'queries', (turn) => this.#query(turn));
  }

  /** Brings the absent client back for good. */
  gather(): void {
    this.#absent.listenTo(this.#gateway(0));
  }

  [Symbol.dispose](): void {
    for (const listener of this.listeners) listener.leave();
  }

  #gateway(turn: number): Client {
    return this.#gateways[turn % this.#gateways.length]!;
  }

  #past(): Date {
    return new Date(Math.max(this.#started, Date.now() - LOOK_BACK_MS));
  }

  #read(turn: number): Promise<unknown> {
    const [gateway, past, { name, namespace }] = [this.#gateway(turn), this.#past(), workloadOf(turn)];
    const workload = `deployment/${namespace}/${name}/${name}`;
    // Their number is odd, so that each goes to both gateways.
    const reads = [
      () => gateway.list(`pod/${namespace}`),
      () => gateway.list(`pod/${namespace}`, { at: past }),
      () => gateway.get(workload, { at: past }),
      () => drain(gateway.history(`pod/${namespace}/${name}`, { since: past })),
      () => gateway.diff(`deployment/${namespace}`, { from: past }),
      () => gateway.activity('', { since: past }),
      () => gateway.why(workload, { since: past }),
      () => gateway.timeline(workload, { since: past }),
      () => gateway.report(),
    ];
    return reads[turn % reads.length]!();
  }

  /** Four questions about all the history that is kept, and then one whose answer is checked at the end. */
  async #query(turn: number): Promise<unknown> {
    const [gateway, question] = [this.#gateway(turn), QUESTIONS[turn % (QUESTIONS.length + 1)]];
    if (question) return gateway.sql(question);
    const [{ rev: since }, { rev: until }] = [await gateway.resolve({ at: this.#past() }), await gateway.resolve()];
    const query = "SELECT count(*) AS count FROM changes WHERE kind = 'Pod'";
    const { rows } = await gateway.sql<{ count: number }>(query, { since, until });
    return this.podCounts.push({ since, until, count: rows[0]!.count });
  }
}

async function drain(events: AsyncIterator<unknown>): Promise<void> {
  while (!(await events.next()).done);
}
