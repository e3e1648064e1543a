import { inspect } from 'node:util';
import type { Decodable } from '../../core/codec/codec.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';

const SOURCE = Symbol('source');

type Decode = (stored: Decodable) => unknown;

/** A version that is decoded when first asked for. It holds a copy, and nothing of the segment that it came from. */
class LazyVersion {
  readonly path: string;
  readonly rev: number;
  text: string;
  decode: Decode | undefined;
  decoded: unknown;

  constructor({ path, rev }: StoredRecord, text: string, decode: Decode) {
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
  get(this: { [SOURCE]: LazyVersion }): unknown {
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

/** A copy of a version's bytes, if decoding can wait. An alias or a concealed value affects the rest of the event. */
export function deferrable({ bytes }: StoredRecord): string | undefined {
  const text = bytes.toString('latin1');
  const opening = text.slice(0, Math.max(0, text.indexOf('},"value":')));
  return opening.startsWith('{"annals":{') && !opening.includes('"aliasOf"') ? text : undefined;
}

/** Gives `event` a `previous` that is decoded when first read. Decoding them all makes a replay 28% slower. */
export function deferPrevious(event: object, stored: StoredRecord, text: string, decode: Decode): void {
  // The property is configurable because a Proxy that wraps what it reads would otherwise throw.
  Object.defineProperty(event, SOURCE, { value: new LazyVersion(stored, text, decode), configurable: true });
  Object.defineProperty(event, 'previous', previous);
  Object.defineProperty(event, inspect.custom, inspectable);
}
