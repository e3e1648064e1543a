import type { Gap, ObjectChange, ObjectHealth, ObjectName, Suspect } from '../../events/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { Predicate, QueryOptions } from '../../query/index.ts';

/** A change that someone asked for. It holds no credential, and nothing of a Secret's or an encrypted record's value. */
export interface NotifiedChange extends Omit<ObjectChange, 'object' | 'relation'> {
  /** Absent for a record that is no Kubernetes object. */
  object?: ObjectName;
  /** It changed a workload's pod template, so the pods are being replaced. */
  rollout?: true;
  /** Nobody deleted the record. Its TTL ran out. */
  expired?: true;
}

/** One message. Its texts come from the cluster's users, so a format must keep them from being read as markup. */
export interface Notification {
  /** The same each time that the message is sent. */
  id: string;
  type: 'change' | 'release' | 'summary' | 'unwell' | 'recovered' | 'blind' | 'sighted';
  /** When what it tells of happened, in RFC 3339, UTC. */
  time: string;
  /** The message for people: one line, and the lines under it. */
  title: string;
  details: string[];
  /** The dashboard's page about it. */
  link?: string | undefined;
  /** The path of the one record or object that it is about. */
  subject?: string;
  /** The changes, oldest first, and how many more there were. */
  changes?: NotifiedChange[];
  omitted?: number;
  release?: { name: string; status: string | undefined };
  /** The objects whose health has turned. `omitted` counts any more. */
  objects?: { object: ObjectName; health: ObjectHealth }[];
  /** The first suspect of `why`. It is a guess. */
  suspect?: Omit<Suspect, 'undo'>;
  gaps?: Pick<Gap, 'paths' | 'from' | 'to' | 'reason'>[];
}

/** What a notifier tells of. */
export interface NotifyOptions extends QueryOptions {
  name: string;
  selection: Selection;
  /** Only changes by this user, impersonator, actor or field manager, and the troubles that those are suspected of. */
  by?: string | undefined;
  /** Default: all. That the mirror was blind is always told. */
  types?: readonly (NotifiedChange['type'] | 'health')[] | undefined;
  /** The dashboard's address. */
  page?: string | undefined;
  /** Milliseconds without a change after which the changes so far are told. Default 5,000. */
  wait?: number | undefined;
  /** More changes than this in a minute are told as a summary. Default 10. */
  maxPerMinute?: number | undefined;
}

/** {@link NotifyOptions}, checked and with their defaults. */
export interface NotifySettings extends Pick<NotifyOptions, 'name' | 'by'> {
  wait: number;
  maxPerMinute: number;
  page: URL | undefined;
  /** The selection, with the pods and releases that explain its changes. */
  reading: Selection;
  /** Whether a path of `reading` is in the selection itself. */
  isSelected: (path: string) => boolean;
  /** Whether a value meets `labels` and `where`. Undefined if there are none. */
  query: Predicate | undefined;
  wants: (type: NotifiedChange['type'] | 'health') => boolean;
}
