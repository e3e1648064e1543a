import type { Registry } from 'annals';
import fc from 'fast-check';
import { expect } from 'vitest';
import { test } from '../../support/registry.ts';
import { expectFoldToEqualState, history, raw, stateOf } from './support.ts';

const NAMES = ['a', 'b', 'c', 'd'];

interface Change {
  rev: number;
  name: string;
  value?: number;
  previous?: number;
  cause: 'write' | 'expiry' | 'outside';
  inferred?: true;
  /** For an inferred delete, the latest revision that the journal may give it. */
  latest?: number;
}

const name = fc.constantFrom(...NAMES);
const plain = (kind: string) => fc.constant({ kind });
const onName = (kind: string) => fc.record({ kind: fc.constant(kind), name });
const step = fc.oneof(
  { weight: 4, arbitrary: onName('put') },
  { weight: 3, arbitrary: onName('createWithTtl') },
  {
    weight: 2,
    arbitrary: fc.record({ kind: fc.constant('transaction'), names: fc.uniqueArray(name, { minLength: 2 }) }),
  },
  { weight: 3, arbitrary: plain('expire') },
  { weight: 3, arbitrary: plain('compact') },
  { weight: 2, arbitrary: plain('elsewhere') },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('trim'), share: fc.integer({ min: 0, max: 100 }) }) },
  ...['delete', 'outsidePut', 'outsideDelete'].map((kind) => ({ weight: 1, arbitrary: onName(kind) })),
  ...['seal', 'check'].map((kind) => ({ weight: 1, arbitrary: plain(kind) })),
);

/** A registry, and beside it the plain list of changes that it must agree with. */
class Trial {
  readonly changes: Change[] = [];
  readonly leased = new Set<string>();
  horizon = 0;
  start = 0;
  #count = 0;

  constructor(
    readonly registry: Registry,
    readonly etcd = raw(registry),
  ) {}

  stateAt(rev: number) {
    const last = NAMES.map((name) => this.changes.findLast((change) => change.name === name && change.rev <= rev));
    return Object.fromEntries(last.flatMap((change) => (change?.value ? [[change.name, change.value]] : [])));
  }

  has(name: string) {
    return name in this.stateAt(Infinity);
  }

  async put({ name }) {
    await this.#touch(name);
    const { rev, value } = await this.registry.put<number>(`test/${name}`, ++this.#count);
    this.#note({ rev, name, value, cause: 'write' });
  }

  async createWithTtl({ name }) {
    if (this.has(name)) await this.delete({ name });
    // TTLs far apart, so that no two records share a lease.
    const { rev, value } = await this.registry.create<number>(`test/${name}`, ++this.#count, {
      ttl: 1000 * 2 ** NAMES.indexOf(name),
    });
    this.#note({ rev, name, value, cause: 'write' });
    this.leased.add(name);
  }

  async delete({ name }) {
    if (!this.has(name)) return;
    await this.#touch(name);
    this.#note({ rev: (await this.registry.delete(`test/${name}`))!.rev, name, cause: 'write' });
  }

  /** Deletes those of the records that exist, and creates the others. */
  async transaction({ names }) {
    for (const name of names) await this.#touch(name);
    const writes = names.map((name) => ({ name, value: this.has(name) ? undefined : ++this.#count }));
    await this.registry.transaction(
      (tx) => writes.forEach(({ name, value }) => (value ? tx.put(`test/${name}`, value) : tx.delete(`test/${name}`))),
      { onCommit: (rev) => writes.forEach((write) => this.#note({ rev, ...write, cause: 'write' })) },
    );
  }

  async expire() {
    const [name] = this.leased;
    if (name) this.#note({ rev: await this.etcd.expire(`test/${name}`), name, cause: 'expiry' });
  }

  async outsidePut({ name }) {
    await this.#touch(name, true);
    const value = ++this.#count;
    this.#note({ rev: await this.etcd.put(`test/${name}`, String(value)), name, value, cause: 'outside' });
  }

  async outsideDelete({ name }) {
    if (!this.has(name)) return;
    await this.#touch(name);
    const cause = this.leased.has(name) ? 'expiry' : 'outside';
    this.#note({ rev: await this.etcd.delete(`test/${name}`), name, cause });
  }

  async elsewhere() {
    await this.etcd.put('/elsewhere', '');
  }

  async seal() {
    await this.registry.journal.flush();
  }

  async compact() {
    const { completeThrough } = await this.registry.journal.status();
    const latest = await this.etcd.compact();
    for (const change of this.changes.filter(({ rev, cause }) => rev > completeThrough && cause !== 'write')) {
      Object.assign(change, { inferred: true }, !change.value && { latest });
    }
  }

  async trim({ share }) {
    await this.#checkHistory();
    const cut = this.changes[Math.floor(((this.changes.length - 1) * share) / 100)].rev;
    await this.registry.journal.trim(cut);
    const { rev } = (await this.registry.journal.status()).oldest;
    expect(rev).toBeGreaterThanOrEqual(Math.max(cut, this.horizon));
    expect(this.changes.filter((change) => change.rev > Math.max(cut, this.horizon) && change.rev <= rev)).toEqual([]);
    this.horizon = rev;
  }

  async check() {
    const { registry, horizon } = this;
    const events = await this.#checkHistory();
    expect(await history(registry, { reverse: true, since: horizon })).toMatchObject(
      events.toReversed().map(({ cursor }) => ({ cursor })),
    );
    const first = Math.max(horizon, this.start);
    const revs = Array.from({ length: (await this.etcd.now()) - first + 1 }, (_, index) => first + index);
    await Promise.all([
      ...revs.map(async (rev) => {
        const [state, name] = [this.stateAt(rev), NAMES[rev % NAMES.length]];
        expect(await stateOf(registry, { rev }), `as of ${rev}`).toEqual(state);
        expect((await registry.get(`test/${name}`, { rev }))?.value).toBe(state[name]);
      }),
      ...NAMES.map(async (name) => {
        const own = await history(registry, { since: horizon }, `test/${name}`);
        expect(own.map(({ rev }) => rev)).toEqual(events.filter((event) => event.name === name).map(({ rev }) => rev));
      }),
    ]);
    if (horizon === 0) return;
    await expect(registry.list('test', { rev: horizon - 1 })).rejects.toMatchObject({
      code: 'HISTORY_GONE',
      oldest: horizon,
    });
  }

  async #checkHistory() {
    const events = await history(this.registry, { since: this.horizon });
    for (const name of NAMES) {
      const found = events.filter((event) => event.name === name);
      const expected = this.changes.filter((change) => change.name === name && change.rev > this.horizon);
      expect(found).toHaveLength(expected.length);
      expected.forEach((change, index) => {
        const { rev, type, value, previous, cause, inferred } = found[index];
        // An inferred delete may be dated later than it happened, and from then on that is its revision.
        if (change.latest && rev >= change.rev && rev <= change.latest) change.rev = rev;
        delete change.latest;
        // The time of any expiry or outside edit is inferred if the reading comes seconds after the last write.
        const mayBeLate = cause !== 'write' && !change.inferred;
        expect({ rev, name, value, previous, cause, inferred: mayBeLate ? undefined : inferred }).toEqual(change);
        expect(type).toBe(!value ? 'delete' : previous ? 'update' : 'create');
      });
    }
    expect(events.map(({ rev }) => rev)).toEqual(events.map(({ rev }) => rev).sort((a, b) => a - b));
    return events;
  }

  /** Seals first where the next change would hide an earlier one from deduction, which is promised only for what leaves a trace. */
  async #touch(name: string, outside = false) {
    const last = this.changes.findLast((change) => change.name === name);
    if (last && (last.cause !== 'write' || (outside && !last.value))) await this.seal();
  }

  #note(change: Change) {
    this.changes.push({ ...change, previous: this.stateAt(Infinity)[change.name] });
    this.leased.delete(change.name);
  }
}

test(
  'random writes, expiries, seals, trims and compactions agree with a model',
  { timeout: 600_000 },
  async ({ open, prefix }) => {
    let runs = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 50, size: 'max' }), async (steps) => {
      await using registry = await open({ prefix: `${prefix}-${runs++}` });
      const trial = new Trial(registry);
      trial.start = await trial.etcd.now();
      await trial.put({ name: 'a' });
      for (const step of steps) await trial[step.kind](step);
      await trial.check();
      await expectFoldToEqualState(registry);
    });
    await fc.assert(property, { seed: Number(process.env.SEED ?? 4), numRuns: Number(process.env.RUNS ?? 15) });
  },
);
