import { type DataFormat, printData, toJson, toYaml } from './formats.ts';
import { print, write } from './output.ts';

/** Prints items as they come, and then the summary of the whole list. */
export interface ItemPrinter<T> {
  add(item: T): void | Promise<void>;
  end?(rest: object): void | Promise<void>;
}

/** Prints a short list for scripts: one item on each line for `jsonl`, and otherwise `whole`. */
export async function printItems(
  format: DataFormat,
  items: readonly unknown[],
  whole: unknown = { items },
): Promise<void> {
  for (const value of format === 'jsonl' ? items : [whole]) await printData(format, value);
}

/** Prints a list of any length for scripts: one item on each line for `jsonl`, or else a document's field `name`. */
export function itemPrinter(format: DataFormat, name: string): ItemPrinter<unknown> {
  let started = false;
  if (format === 'jsonl') return { add: (item) => print(toJson(item)) };
  if (format === 'json') {
    return {
      add(item) {
        write(`${started ? ',' : `{\n  "${name}": [`}\n${toJson(item, 2).replace(/^/gm, '    ')}`);
        started = true;
      },
      end: (rest) => print(`${started ? '\n  ]' : `{\n  "${name}": []`},${toJson(rest, 2).slice(1)}`),
    };
  }
  return {
    async add(item) {
      write(`${started ? '' : `${name}:\n`}${await toYaml([item])}`);
      started = true;
    },
    end: (rest) => printData('yaml', started ? rest : { [name]: [], ...rest }),
  };
}
