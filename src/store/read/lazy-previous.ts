import { inspect } from 'node:util';
import type { Decodable } from '../codec/codec.ts';
import type { Stored } from '../codec/envelope.ts';

const SOURCE = Symbol('source');

type Decode = (stored: Decodable) => unknown;

/** A version that is decoded when first asked for. It holds a copy, and nothing of the segment that it came from. */
class Source {
  readonly path: string;
  readonly rev: number;
  text: string;
  decode: Decode | undefined;
  decoded: unknown;

  constructor({ path, rev }: Stored, text: string, decode: Decode) {
    this.path = path;
    this.rev = rev;
    this.text = text;
    this.decode = decode;
  }

  get value(): unknown {
    if (this.decode) {
      this.decoded = this.decode({ path: this.path, rev: this.rev, bytes: Buffer.from(this.text, 'latin1') });
      [this.decode, this.text] = [undefined, ''];
    }
    return this.decoded;
  }
}

const previous: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: { [SOURCE]: Source }): unknown {
    return this[SOURCE].value;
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
export function deferPrevious(event: object, stored: Stored, text: string, decode: Decode): void {
  // Were it not configurable, a Proxy that wraps what it reads would throw.
  Object.defineProperty(event, SOURCE, { value: new Source(stored, text, decode), configurable: true });
  Object.defineProperty(event, 'previous', previous);
  Object.defineProperty(event, inspect.custom, inspectable);
}
