import { inspect } from 'node:util';
import type { Stored } from '../codec/envelope.ts';

const SOURCE = Symbol('source');

type Decode = (stored: Stored) => unknown;

interface Lazy {
  [SOURCE]: { stored: Omit<Stored, 'bytes'>; text: string; decode: Decode | undefined; value: unknown };
}

const previous: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: Lazy): unknown {
    const source = this[SOURCE];
    if (source.decode) {
      source.value = source.decode({ ...source.stored, bytes: Buffer.from(source.text, 'latin1') });
      [source.decode, source.text] = [undefined, ''];
    }
    return source.value;
  },
  set(this: object, value: unknown): void {
    Object.defineProperty(this, 'previous', { value, writable: true });
  },
};

/** Otherwise `console.log` would show `[Getter]`. */
const inspectable: PropertyDescriptor = {
  configurable: true,
  value(this: object): object {
    return { ...this };
  },
};

/** A copy of a version's bytes, if it is a plain value and no alias. Any other has a say in the rest of its event. */
export function deferrable({ bytes }: Stored): string | undefined {
  const text = bytes.toString('latin1');
  const opening = text.slice(0, Math.max(0, text.indexOf('},"value":')));
  return opening.startsWith('{"annals":{') && !opening.includes('"aliasOf"') ? text : undefined;
}

/** Gives `event` a `previous` that is decoded when first read. Most readers of a long history never ask for it. */
export function deferPrevious(
  event: object,
  { path, rev, createRev, leased }: Stored,
  text: string,
  decode: Decode,
): void {
  const source: Lazy[typeof SOURCE] = { stored: { path, rev, createRev, leased }, text, decode, value: undefined };
  // Were it not configurable, a Proxy that wraps what it reads would throw.
  Object.defineProperty(event, SOURCE, { value: source, configurable: true });
  Object.defineProperty(event, 'previous', previous);
  Object.defineProperty(event, inspect.custom, inspectable);
}
