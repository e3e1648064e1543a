import { deserialize, serialize } from 'node:v8';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { pairWithoutCredentials } from '../../gateway/access/credentials.ts';
import { rememberShown, shownForm } from '../../store/codec/concealed.ts';
import type { Difference, Gap } from '../../store/index.ts';
import type { Format } from '../terminal/formats.ts';
import { itemPrinter, type ItemPrinter } from '../terminal/items.ts';
import { drained, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { safe } from '../terminal/text.ts';
import { isObject } from './columns.ts';
import { describeGap } from './events.ts';
import { changedFields, printDifferences } from './fields.ts';

const MARKS = { added: ['+', 'green'], removed: ['-', 'red'], changed: ['~', 'yellow'] } as const;
/** The part of its path that a pod or a workload keeps when it moves. */
const MOVES_WITHIN = /^(?:pod|deployment)\/[^/]+\//;

/** Prints the changes of a diff or a restore as they come, and counts them. */
export class ChangePrinter {
  readonly counts = { added: 0, removed: 0, changed: 0 };
  readonly #printer: ItemPrinter<Difference>;

  constructor(format: Exclude<Format, 'manifest'>) {
    if (format === 'table') this.#printer = new FieldPrinter();
    else if (format === 'name') this.#printer = { add: ({ key }) => print(safe(key)) };
    else this.#printer = itemPrinter(format, 'changes');
  }

  readonly add = async (change: Difference): Promise<void> => {
    this.counts[change.type]++;
    await this.#printer.add(change);
    await drained();
  };

  /** Prints what the result holds beside its changes. */
  async end({ changes: _printed, ...rest }: { changes: unknown }): Promise<void> {
    await this.#printer.end?.(rest);
  }

  /** As in `2 added, 0 removed, 1 changed`. */
  get tally(): string {
    return Object.entries(this.counts)
      .map(([type, count]) => `${count} ${type}`)
      .join(', ');
  }
}

/** An object that came or went, and may turn out to have moved. */
interface Waiting extends Pick<Difference, 'type' | 'key' | 'encrypted'> {
  uid: string;
  /** Its value and the form of it that anyone may see, compressed and outside the heap: a whole namespace may wait. */
  packed: Buffer;
}

function valueOf({ packed }: Waiting): unknown {
  const [value, shown] = deserialize(inflateRawSync(packed)) as unknown[];
  rememberShown(value, shown);
  return value;
}

function printFields({ key, encrypted }: Pick<Difference, 'key' | 'encrypted'>, before: unknown, after: unknown): void {
  printDifferences(changedFields(...pairWithoutCredentials(key, before, after)), '    ', encrypted);
}

function printHeading({ type, key }: Pick<Difference, 'type' | 'key'>, remark = ''): void {
  const [mark, style] = MARKS[type];
  print(paint(style, paint('bold', `${mark} ${safe(key)}`) + remark));
}

/**
 * Of a Kubernetes object that came or went, only the path is shown: the whole would fill the screen. Pods and
 * workloads that did so are printed at the end of their namespace, when it is known which of them only moved.
 */
class FieldPrinter implements ItemPrinter<Difference> {
  #scope: string | undefined;
  #waiting: Waiting[] = [];

  async add(change: Difference): Promise<void> {
    const { type, key, before, after, encrypted } = change;
    const scope = MOVES_WITHIN.exec(key)?.[0];
    if (scope !== this.#scope) await this.end();
    this.#scope = scope;
    const value = before ?? after;
    const uid = scope && type !== 'changed' && isObject(value) && value.metadata.uid;
    if (uid) {
      const packed = Buffer.from(deflateRawSync(serialize([value, shownForm(value)]), { level: 1 }));
      this.#waiting.push({ type, key, encrypted, uid, packed });
      return;
    }
    printHeading(change);
    if (type === 'changed') printFields(change, before, after);
    else if (!isObject(value)) printDifferences([{ field: '', before, after }], '    ', encrypted);
  }

  async end(): Promise<void> {
    const waiting = this.#waiting;
    this.#waiting = [];
    const byUid = new Map(waiting.map((one) => [`${one.type} ${one.uid}`, one]));
    for (const one of waiting) {
      const isAdded = one.type === 'added';
      const partner = byUid.get(`${isAdded ? 'removed' : 'added'} ${one.uid}`);
      printHeading(one, partner && ` (moved ${isAdded ? 'from' : 'to'} ${safe(partner.key)})`);
      if (partner && isAdded) printFields(one, valueOf(partner), valueOf(one));
      await drained();
    }
  }
}

/** Warns of the gaps that have ended. One that lasts is reported as stale data. */
export function warnOfGaps(gaps: readonly Gap[]): void {
  for (const gap of gaps) if (gap.to !== undefined) warn(describeGap(gap));
}
