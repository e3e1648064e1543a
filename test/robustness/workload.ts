import { defineCollection, type Entry, type Registry } from 'annals';
import * as z from 'zod';
import type { Random } from './random.ts';
import { type Answer, now, type Request, type Version } from './recording.ts';

const marked = z.object({ id: z.string(), padding: z.string().optional() });
export const registers = defineCollection('register', { segments: ['name'], schema: marked });
export const visitors = defineCollection('visitor', { segments: ['name'], schema: marked });
export const tallies = defineCollection('tally', { segments: ['name'], schema: z.number() });
export const leaks = defineCollection('leak', { segments: ['name'], schema: z.string() });
export const collections = [registers, visitors, tallies, leaks];

export const REGISTERS = Array.from({ length: 160 }, (_, n) => `register/r${n}`);
/** One selection for each client. All hold the first register, whose last write ends a run. */
export const SELECTIONS = [['register', 'visitor'], ['register'], [REGISTERS[0], 'visitor'], [REGISTERS[0]]];

const MIX = { put: 30, create: 6, swap: 12, delete: 6, transaction: 6, visit: 4, get: 40, list: 1, getAsOf: 1 };
const LARGE = 'x'.repeat(300_000);

const versionOf = (entry: Entry<any> | undefined): Version => ({ rev: entry?.rev ?? 0, id: entry?.value.id });

/** Performs and records random operations. */
export class Workload {
  readonly #kinds;
  /** The revision at which each register was last seen, and some revisions of the past. */
  readonly #known = new Map<string, number>();
  readonly #past: number[] = [];
  #count = 0;

  constructor(
    readonly name: string,
    readonly registry: Registry,
    readonly random: Random,
    readonly log: (line: Request | Answer) => void,
  ) {
    this.#kinds = random.rounds(MIX);
  }

  async step(kind = this.#kinds.next().value, key = this.random.pick(REGISTERS)) {
    const id = `${this.name}-${this.#count++}`;
    const request = { id, ...this.#requestFor(kind, key, id), start: now() };
    this.log(request);
    const answer = await this.#perform(request).catch(({ code = 'THROWN', message, actual }) => ({
      code,
      message,
      seen: actual === undefined ? undefined : [{ rev: actual }],
    }));
    this.log({ id, ...answer, end: now() });
    answer.seen?.forEach(({ rev }, index) => this.#known.set(request.keys[index], rev));
    if ('rev' in answer) this.#past[this.random.between(0, Math.min(2000, this.#past.length + 1))] = answer.rev!;
    return id;
  }

  #requestFor(kind: keyof typeof MIX, key: string, id: string): Pick<Request, 'kind' | 'keys' | 'at'> {
    const other = () => this.random.pick(REGISTERS.filter((one) => one !== key));
    if (kind === 'visit') return { kind: 'create', keys: [`visitor/${id}`] };
    if (kind === 'transaction') return { kind, keys: [key, other()] };
    if (kind === 'list') return { kind, keys: REGISTERS };
    if (kind === 'swap') return { kind, keys: [key], at: this.#known.get(key) ?? 0 };
    return { kind, keys: [key], at: kind === 'getAsOf' ? (this.random.pick(this.#past) ?? 0) : undefined };
  }

  async #perform({ id, kind, keys, at }: Request): Promise<Pick<Answer, 'rev' | 'seen'>> {
    const { registry } = this;
    const [key] = keys;
    const value = { id, padding: this.random.between(0, 1000) === 0 ? LARGE : undefined };
    const options = { reason: id, ttl: key.startsWith('visitor/') ? 1 : undefined };
    switch (kind) {
      case 'put':
      case 'create':
      case 'swap':
        return { rev: (await registry[kind === 'swap' ? 'put' : kind](key, value, { ...options, rev: at })).rev };
      case 'delete':
        return { rev: (await registry.delete(key, options))!.rev };
      case 'get':
      case 'getAsOf':
        return { seen: [versionOf(await registry.get(key, { rev: at }))] };
      case 'list': {
        const { items, rev } = await registry.list(registers);
        return { rev, seen: keys.map((one) => versionOf(items.find((entry) => entry.key === one))) };
      }
      case 'transaction': {
        let rev: number | undefined;
        const seen = await registry.transaction(
          async (tx) => {
            const entries = await Promise.all(keys.map((one) => tx.get(one)));
            for (const one of keys) tx.put(one, value);
            return entries.map(versionOf);
          },
          { ...options, onCommit: (landed) => (rev = landed) },
        );
        return { rev, seen };
      }
    }
  }
}
