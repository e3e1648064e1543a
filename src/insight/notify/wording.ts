import { createHash } from 'node:crypto';
import type { ObjectName } from '../../events/index.ts';
import { excerpt } from '../../kinds/excerpts.ts';
import { describeObject, PLACEHOLDER, WITHHELD } from '../../kinds/index.ts';
import { parseJson, printJson } from '../../text/index.ts';
import type { Notification, NotifySettings } from './types.ts';

/** A message before it has its id and its link. `identity` is what tells it from every other message of its type. */
export interface Draft extends Omit<Notification, 'id' | 'link'> {
  identity: unknown[];
  /** The fragment of the dashboard's address. */
  route?: Record<string, string | undefined>;
}

/** Standard Webhooks advises bodies under 20 kB. The rest is left for a format's own fields. */
const MOST_BYTES = 18_000;
const [LINE_LENGTH, MOST_DETAILS] = [500, 15];
/** Line breaks and controls, with those that reverse the direction of text. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\u202A-\u202E\u2066-\u2069]+/gu;

/** Such as `deployment/api in shop`. A record that is no Kubernetes object goes by its path. */
export function nameOf({ key, object }: { key: string; object?: ObjectName }): string {
  return object ? describeObject(object) + (object.namespace ? ` in ${object.namespace}` : '') : key;
}

/** Readers of one channel live in several time zones, so times are in UTC. */
export function formatTime(time: string | number): string {
  return `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Users' text must not be able to add a line of its own to a message. */
function asLine(text: string): string {
  return excerpt(text.replaceAll(UNPRINTABLE, ' '), LINE_LENGTH);
}

/** A link into the dashboard. It keeps what the page's own fragment has, such as `cluster=prod`. */
function linkTo(page: URL, route: Draft['route'] = {}): string {
  const fragment = new URLSearchParams(page.hash.slice(1));
  for (const [name, value] of Object.entries(route)) if (value !== undefined) fragment.set(name, value);
  const link = new URL(page);
  link.hash = fragment.toString().replaceAll('%2F', '/').replaceAll('%3A', ':');
  return link.href;
}

/** Drops the last of whatever a message has most of. Returns false if nothing is left to drop. */
function shrink(message: Notification): boolean {
  const { changes = [], objects = [], gaps = [], suspect, details } = message;
  const fielded = [suspect, ...changes].find((change) => change?.changes.pop());
  if (fielded) fielded.omittedChanges = (fielded.omittedChanges ?? 0) + 1;
  else if (changes.pop() ?? objects.pop()) message.omitted = (message.omitted ?? 0) + 1;
  else return (gaps.pop() ?? details.pop()) !== undefined;
  return true;
}

/** Gives a draft its id and its link, and cuts it down to size. */
export function finish({ identity, route, ...draft }: Draft, { name, page }: NotifySettings): Notification {
  const digest = createHash('sha256').update(printJson([name, draft.type, ...identity]));
  const message: Notification = {
    id: `msg_${digest.digest('hex').slice(0, 32)}`,
    ...draft,
    title: asLine(draft.title),
    details: draft.details.slice(0, MOST_DETAILS).map(asLine),
    link: page && linkTo(page, route),
  };
  // A placeholder's tag means nothing to a reader, and that of an encrypted credential is derived from it.
  const copy = parseJson(printJson(message).replaceAll(PLACEHOLDER, WITHHELD)) as Notification;
  while (Buffer.byteLength(printJson(copy)) > MOST_BYTES && shrink(copy));
  return copy;
}
