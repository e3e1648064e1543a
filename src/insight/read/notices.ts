import type { Event, EventMark, ObjectName } from '../../events/index.ts';
import { encodeSegment } from '../../keys/path.ts';
import { excerpt } from '../../kinds/excerpts.ts';
import { EVENTS, readEvent } from '../../kinds/index.ts';
import { withoutCredentials } from '../credentials.ts';
import { MESSAGE_LENGTH } from './facts.ts';
import { iso, type Window } from './history-source.ts';

/** An Event's own time has whole seconds. The time at which it was stored is finer, unless it was stored late. */
const PROMPT_MS = 5000;

/** Collects the Kubernetes Events of a namespace from a window's changes, by the object that they concern. */
export class Notices {
  readonly path: string;
  readonly window: Window;
  readonly #byObject = new Map<string, Map<string, EventMark>>();
  readonly #counted = new Set<string>();

  constructor(subject: ObjectName, window: Window) {
    // The Events about an object with no namespace are kept in `default`.
    const namespace = subject.kind === 'Namespace' ? subject.name : (subject.namespace ?? 'default');
    this.path = `${EVENTS}/${encodeSegment(namespace)}`;
    this.window = window;
  }

  /** Takes a change to an Event. Give them newest first, since a later count includes the earlier ones. */
  add({ key, value, time: stored }: Event): void {
    if (value === undefined) return;
    const { object, type, reason, message, count, last } = readEvent(withoutCredentials(key, value));
    const time = Date.parse(stored) - Date.parse(last) > PROMPT_MS ? Date.parse(last) : Date.parse(stored);
    if (time < this.window.start.time) return;
    // A Deployment's ReplicaSets are named after it.
    const id =
      object.kind === 'ReplicaSet'
        ? `Deployment/${object.name.replace(/-[^-]+$/, '')}`
        : `${object.kind}/${object.name}`;
    const marks = this.#byObject.get(id) ?? new Map<string, EventMark>();
    const said = `${type} ${reason} ${excerpt(message, MESSAGE_LENGTH)}`;
    const mark = marks.get(said) ?? {
      time: '',
      last: iso(time),
      type,
      reason,
      message: excerpt(message, MESSAGE_LENGTH),
      count: 0,
    };
    mark.time = iso(time);
    if (!this.#counted.has(key)) mark.count += count;
    this.#counted.add(key);
    this.#byObject.set(id, marks.set(said, mark));
  }

  /** The Events about an object, oldest first. */
  about({ kind, name }: ObjectName): EventMark[] {
    return [...(this.#byObject.get(`${kind}/${name}`)?.values() ?? [])].sort(
      (a, b) => Date.parse(a.time) - Date.parse(b.time),
    );
  }
}
