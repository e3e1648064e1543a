import { deserialize, serialize } from 'node:v8';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Difference } from '../../client/types.ts';
import {
  describeUser,
  type FieldDifference,
  isKubeObject,
  type JoinedDifference,
  joinHalves,
  movableUidOf,
  movesWithin,
} from '../../kinds/index.ts';
import type { Gap } from '../../store/index.ts';
import { rememberShown, shownForm } from '../../store/internal.ts';
import { CsvTable } from '../terminal/csv.ts';
import type { OutputFormat } from '../terminal/formats.ts';
import { itemPrinter, type ItemPrinter } from '../terminal/items.ts';
import { drained, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { safe } from '../terminal/text.ts';
import { describeGap } from './events.ts';
import { fieldRows, fieldsToShow, printDifferences } from './fields.ts';

const MARKS = { added: ['+', 'green'], removed: ['-', 'red'], changed: ['~', 'yellow'] } as const;

/** An object that moved counts as `moved` if nothing else about it differs. Only the table and CSV join a move's halves. */
type Counts = Record<Difference['type'] | 'moved', number>;

/** Prints the changes of a diff or a restore as they come, and counts them. */
export class ChangePrinter {
  readonly counts: Counts = { added: 0, removed: 0, changed: 0, moved: 0 };
  readonly #printer: ItemPrinter<Difference>;

  constructor(format: Exclude<OutputFormat, 'manifest'> | 'csv') {
    if (format === 'table') this.#printer = new FieldPrinter(this.counts, { show: printChange });
    else if (format === 'csv') this.#printer = new FieldPrinter(this.counts, csvDisplay());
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
interface Waiting extends Pick<Difference, 'type' | 'key' | 'encrypted' | 'withheld' | 'users'> {
  uid: string;
  /** The value and its form without credentials. A whole namespace may wait, so both are compressed, off the heap. */
  packed: Buffer;
}

function unpack({ packed, uid: _uid, ...rest }: Waiting): Difference {
  const [value, shown] = deserialize(inflateRawSync(packed)) as unknown[];
  rememberShown(value, shown);
  return { ...rest, [rest.type === 'added' ? 'after' : 'before']: value, patch: [] };
}

/** A change without its values. */
type Heading = Omit<JoinedDifference<Difference>, 'before' | 'after' | 'patch'>;

/** Shows changes with the fields that differ. */
interface Display {
  show(change: Heading, fields: readonly FieldDifference[]): void;
  end?(): void;
}

/** Prints a record's path with the sign of its change, and under it the fields that differ. */
export function printChange(change: Heading, fields: readonly FieldDifference[]): void {
  const { type, key, users, movedFrom } = change;
  const by = users ? paint('dim', `  by ${safe(users.map(describeUser).join(', '))}`) : '';
  const remark = movedFrom ? ` (moved from ${safe(movedFrom)})` : '';
  const [mark, style] = MARKS[type];
  print(paint(style, paint('bold', `${mark} ${safe(key)}`) + remark) + by);
  printDifferences(fields, change);
}

function csvDisplay(): Display {
  const table = new CsvTable(['CHANGE', 'KEY', 'FIELD', 'BEFORE', 'AFTER', 'BY', 'MOVED FROM']);
  return {
    show(change, fields) {
      const { type, key, users, movedFrom } = change;
      const what = movedFrom && fields.length === 0 ? 'moved' : type;
      const by = users?.map(describeUser).join(', ');
      for (const cells of fieldRows(fields, change)) table.add([what, key, ...cells, by, movedFrom]);
    },
    end: () => table.end(),
  };
}

/**
 * An added or removed Kubernetes object shows only its path, because its fields would fill the screen. Such pods and
 * workloads are printed at the end of their namespace, when it is known which of them only moved.
 */
class FieldPrinter implements ItemPrinter<Difference> {
  readonly #counts: Counts;
  readonly #display: Display;
  #scope: string | undefined;
  #waiting: Waiting[] = [];

  constructor(counts: Counts, display: Display) {
    this.#counts = counts;
    this.#display = display;
  }

  async add(change: Difference): Promise<void> {
    const { type, key, before, after, encrypted, withheld, users } = change;
    const scope = movesWithin(key);
    if (scope !== this.#scope) await this.#showWaiting();
    this.#scope = scope;
    const value = before ?? after;
    const uid = movableUidOf(change);
    if (uid) {
      const packed = Buffer.from(deflateRawSync(serialize([value, shownForm(value)]), { level: 1 }));
      this.#waiting.push({ type, key, encrypted, withheld, users, uid, packed });
    } else if (type === 'changed') this.#display.show(change, fieldsToShow(change, before, after));
    else this.#display.show(change, isKubeObject(value) ? [] : [{ field: '', before, after }]);
  }

  async end(): Promise<void> {
    await this.#showWaiting();
    this.#display.end?.();
  }

  async #showWaiting(): Promise<void> {
    const waiting = this.#waiting;
    this.#waiting = [];
    const byUid = new Map(waiting.map((object) => [`${object.type} ${object.uid}`, object]));
    for (const object of waiting) {
      const isAdded = object.type === 'added';
      const partner = byUid.get(`${isAdded ? 'removed' : 'added'} ${object.uid}`);
      if (!partner) this.#display.show(object, []);
      else if (isAdded) {
        const joined = joinHalves(unpack(partner), unpack(object));
        const fields = fieldsToShow(joined, joined.before, joined.after);
        this.#display.show(joined, fields);
        this.#counts[fields.length > 0 ? 'changed' : 'moved']++;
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
