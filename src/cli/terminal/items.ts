import { type DataFormat, printData, toJson, toYaml } from './formats.ts';
import { print, write } from './output.ts';

/** Prints items as they come, and then what is known of the whole. */
export interface ItemPrinter<T> {
  add(item: T): void | Promise<void>;
  end?(rest: object): void | Promise<void>;
}

/** Prints a short list for scripts: an item a line as `jsonl`, and otherwise `whole`. */
export async function printItems(
  format: DataFormat,
  items: readonly unknown[],
  whole: unknown = { items },
): Promise<void> {
  for (const value of format === 'jsonl' ? items : [whole]) await printData(format, value);
}

/** Prints a list of any length for scripts: an item a line as `jsonl`, and otherwise under `name` in one document. */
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
