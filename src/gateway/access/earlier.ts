import { mayHoldCredentials as holdsObjects } from '../../insight/credentials.ts';
import { textAt } from '../../kinds/index.ts';
import { patchBetween } from '../../text/index.ts';

// A namespace can be deleted, and its name given to another team. A right in the new namespace must not open the
// history of the old one, although both have the same paths.

/** When the namespace that now has a name began. */
export interface Beginning {
  /** Its `creationTimestamp`, in milliseconds since 1970. */
  time: number;
  /**
   * The revision at which the registry saw an earlier namespace of that name end. It is 0 if the registry knows of no
   * earlier one, and infinite if the registry has yet to see the end.
   */
  rev: number;
}

/** What entries, events, differences and unreadable records may have. */
interface Versions {
  key: string;
  rev?: number;
  createRev?: number;
  value?: unknown;
  previous?: unknown;
  before?: unknown;
  after?: unknown;
  patch?: unknown;
}

/**
 * The part of a record that belongs to the present namespace, or undefined if none does. A record that replaced one of
 * the earlier namespace comes as a new one. A difference has no revisions of its own, so `from` says where it starts.
 */
export function sinceBeginning<T extends { key: string }>(record: T, beginning: Beginning, from = 0): T | undefined {
  const { key, createRev, rev, patch, ...sides }: Versions = record;
  const [older, newer] = patch ? [sides.before, sides.after] : [sides.previous, sides.value];
  // The mirror follows each kind apart, so the order of revisions says less than an object's own date does.
  const belongs = (value: unknown, written = from + 1): boolean => {
    const created = holdsObjects(key) ? Date.parse(textAt(value, 'metadata.creationTimestamp')) : NaN;
    return Number.isNaN(created) ? written > beginning.rev : created >= beginning.time;
  };
  if (newer === undefined) return belongs(older, createRev ?? rev) ? record : undefined;
  // Endpoints have no date, and the mirror may store a late change to them after their namespace has ended.
  if (!belongs(newer, key.startsWith('endpoint/') ? createRev : rev)) return undefined;
  if (older === undefined || belongs(older, createRev))
    return patch && from < beginning.rev ? unsigned(record) : record;
  if (!patch) return { ...record, type: 'create', previous: undefined };
  return { ...unsigned(record), type: 'added', before: undefined, patch: patchBetween(undefined, newer) };
}

/** A difference without its users, who may include those of the earlier namespace. */
function unsigned<T>(difference: T): T {
  return { ...difference, users: undefined };
}
