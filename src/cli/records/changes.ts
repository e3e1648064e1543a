import { deserialize, serialize } from 'node:v8';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { pairWithoutCredentials } from '../../insight/credentials.ts';
import {
  changedFields,
  describeUser,
  isKubeObject,
  type JoinedDifference,
  joinHalves,
  movableUidOf,
  movesWithin,
} from '../../kinds/index.ts';
import type { Difference, Gap } from '../../store/index.ts';
import { rememberShown, shownForm } from '../../store/internal.ts';
import type { OutputFormat } from '../terminal/formats.ts';
import { itemPrinter, type ItemPrinter } from '../terminal/items.ts';
import { drained, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { safe } from '../terminal/text.ts';
import { describeGap } from './events.ts';
import { printDifferences } from './fields.ts';

const MARKS = { added: ['+', 'green'], removed: ['-', 'red'], changed: ['~', 'yellow'] } as const;

/** An object that moved counts as `moved` if nothing else about it differs. Only the table joins a move's halves. */
type Counts = Record<Difference['type'] | 'moved', number>;

/** Prints the changes of a diff or a restore as they come, and counts them. */
export class ChangePrinter {
  readonly counts: Counts = { added: 0, removed: 0, changed: 0, moved: 0 };
  readonly #printer: ItemPrinter<Difference>;

  constructor(format: Exclude<OutputFormat, 'manifest'>) {
    if (format === 'table') this.#printer = new FieldPrinter(this.counts);
    else if (format === 'name') this.#printer = { add: ({ key }) => print(safe(key)) };
    else this.#printer = itemPrinter(format, 'changes');
  }

  readonly add = async (change: Difference): Promise<void> => {
    this.counts[change.type]++;
    await this.#printer.add(change);
    await drained();
  };

  /** Prints the rest of the result. Its changes have been printed already. */
  async end({ changes: _printed, ...rest }: { changes: unknown }): Promise<void> {
    await this.#printer.end?.(rest);
  }

  /** The counts, as in `2 added, 0 removed, 1 changed`. */
  get tally(): string {
    return Object.entries(this.counts)
      .filter(([type, count]) => type !== 'moved' || count > 0)
      .map(([type, count]) => `${count} ${type}`)
      .join(', ');
  }
}

/** An object that was added or removed, and may turn out to have moved. */
interface Waiting extends Pick<Difference, 'type' | 'key' | 'encrypted' | 'users'> {
  uid: string;
  /** The value and its form without credentials. A whole namespace may wait, so both are compressed, off the heap. */
  packed: Buffer;
}

function unpack({ packed, uid: _uid, ...rest }: Waiting): Difference {
  const [value, shown] = deserialize(inflateRawSync(packed)) as unknown[];
  rememberShown(value, shown);
  return { ...rest, [rest.type === 'added' ? 'after' : 'before']: value, patch: [] };
}

/** Prints the fields that differ, and returns how many there are. */
function printFields({ key, before, after, encrypted }: Difference): number {
  const fields = changedFields(...pairWithoutCredentials(key, before, after));
  printDifferences(fields, encrypted);
  return fields.length;
}

function printHeading({ type, key, users, movedFrom }: Omit<JoinedDifference, 'patch'>): void {
  const by = users ? paint('dim', `  by ${safe(users.map(describeUser).join(', '))}`) : '';
  const remark = movedFrom ? ` (moved from ${safe(movedFrom)})` : '';
  const [mark, style] = MARKS[type];
  print(paint(style, paint('bold', `${mark} ${safe(key)}`) + remark) + by);
}

/**
 * An added or removed Kubernetes object shows only its path, because its fields would fill the screen. Such pods and
 * workloads are printed at the end of their namespace, when it is known which of them only moved.
 */
class FieldPrinter implements ItemPrinter<Difference> {
  readonly #counts: Counts;
  #scope: string | undefined;
  #waiting: Waiting[] = [];

  constructor(counts: Counts) {
    this.#counts = counts;
  }

  async add(change: Difference): Promise<void> {
    const { type, key, before, after, encrypted, users } = change;
    const scope = movesWithin(key);
    if (scope !== this.#scope) await this.end();
    this.#scope = scope;
    const value = before ?? after;
    const uid = movableUidOf(change);
    if (uid) {
      const packed = Buffer.from(deflateRawSync(serialize([value, shownForm(value)]), { level: 1 }));
      this.#waiting.push({ type, key, encrypted, users, uid, packed });
      return;
    }
    printHeading(change);
    if (type === 'changed') printFields(change);
    else if (!isKubeObject(value)) printDifferences([{ field: '', before, after }], encrypted);
  }

  async end(): Promise<void> {
    const waiting = this.#waiting;
    this.#waiting = [];
    const byUid = new Map(waiting.map((object) => [`${object.type} ${object.uid}`, object]));
    for (const object of waiting) {
      const isAdded = object.type === 'added';
      const partner = byUid.get(`${isAdded ? 'removed' : 'added'} ${object.uid}`);
      if (!partner) printHeading(object);
      else if (isAdded) {
        const joined = joinHalves(unpack(partner), unpack(object));
        printHeading(joined);
        this.#counts[printFields(joined) > 0 ? 'changed' : 'moved']++;
      }
      if (partner) this.#counts[object.type]--;
      await drained();
    }
  }
}

/** Warns of the gaps that have ended. A gap that is still open is reported as stale data instead. */
export function warnOfGaps(gaps: readonly Gap[]): void {
  for (const gap of gaps) if (gap.to !== undefined) warn(describeGap(gap));
}
