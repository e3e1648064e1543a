import { type Event, type InvalidRecord, isChange } from '../../../events/index.ts';
import type { Codec, Decodable, Decoded } from '../../core/codec/codec.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { Selector } from '../../core/selector.ts';
import type { Revision } from '../../journal/format/revision.ts';
import { EventMaker } from '../read/event-maker.ts';

/** A change as a table has it. History gives a mere marker for a write that cannot be read, but a table gives it all. */
export type TableEvent = Event & {
  /** Why the change has no value, though it is no delete. */
  unreadable?: InvalidRecord['code'] | undefined;
  /** The record's value changed as it moved. */
  alsoChanged?: true | undefined;
};

/** Makes the function that gives a revision's selected changes. */
export function tableEventsOf(
  { codec }: Pick<CoreParts, 'codec'>,
  selector: Selector,
): (revision: Revision) => TableEvent[] {
  const decoded = new WeakMap<Decodable, Decoded>();
  const decode: Codec['decode'] = (stored, definition) => {
    const result = codec.decode(stored, definition);
    decoded.set(stored, result);
    return result.invalid
      ? { meta: result.meta, encrypted: result.encrypted, value: undefined, raw: undefined }
      : result;
  };
  const maker = new EventMaker({ codec: { decode } }, selector, undefined, false);
  return (revision) => {
    const written = new Map(revision.changes.map(({ path, record }) => [path, record]));
    return maker
      .eventsOf(revision)
      .filter(isChange)
      .map((event) => {
        const record = event.type === 'delete' ? undefined : written.get(event.key);
        const { invalid, meta } = (record && decoded.get(record)) ?? {};
        return Object.assign(event, { unreadable: invalid?.code, alsoChanged: meta?.alsoChanged });
      });
  };
}
