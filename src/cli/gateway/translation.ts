import { GatewayError } from '../../client/transport.ts';
import type { Withholding } from '../../client/types.ts';
import { AnnalsError } from '../../errors/index.ts';
import { mayHoldCredentials } from '../../insight/credentials.ts';
import { markOf, rememberShown, withMark } from '../../store/internal.ts';
import { commandName, shellWord } from '../terminal/text.ts';

// Where a gateway's answers and errors differ in form from a registry's, these functions make them the same.

const VALUES = ['value', 'previous', 'before', 'after'] as const;

type Values = Partial<Record<(typeof VALUES)[number], unknown>>;

/**
 * Takes the masked forms out of an entry, an event or a difference, and remembers them as the store does. Only the
 * gateway knows which parts the mirror took for credentials, and tables must hide those.
 */
export function withMasksRemembered<T extends object>(record: T): T {
  const { masked, ...rest } = record as Values & Withholding & { key?: string };
  if (rest.key !== undefined && mayHoldCredentials(rest.key)) {
    for (const name of VALUES) rememberShown(rest[name], masked?.[name] ?? rest[name]);
  }
  return rest as T;
}

/**
 * A gateway marks each cursor with the permissions that it was issued under. For a user who may read every path the
 * mark is left off, so that the cursors are those of etcd, and a script can change between the two.
 */
export class Cursors {
  /** The user's mark, if it is left off. */
  readonly #mark: string;

  constructor(mark: string) {
    this.#mark = mark;
  }

  /** A cursor as the user is given it. */
  shown(cursor: string): string {
    return this.#mark !== '' && markOf(cursor) === this.#mark ? cursor.slice(0, cursor.lastIndexOf('.')) : cursor;
  }

  /** A cursor as the gateway is given it. */
  sent(cursor: string | undefined): string | undefined {
    return cursor === undefined || markOf(cursor) !== '' ? cursor : withMark(cursor, this.#mark);
  }
}

/** A gateway's refusal in the terms of the command line, which has neither HTTP's parameters nor its headers. */
export function reworded(error: unknown, server: string): unknown {
  if (!(error instanceof GatewayError)) return error;
  const { code, status, field, message } = error;
  const saying = (text: string, own = code): AnnalsError => new AnnalsError(own, text, { cause: error });
  if (status === 401) {
    const remedy = `Set ANNALS_TOKEN, or run: ${commandName()} login ${shellWord(server)}`;
    return saying(`${server} refused you: ${message}\n${remedy}`);
  }
  // Exit code 3 would tell a script that its record is absent.
  if (field === 'cluster') return saying(message, 'INVALID');
  if (field === 'route') return saying(`${server} is no Annals gateway, or is older than this command.`, 'FAILED');
  return message.startsWith(`${field}: `) ? saying(message.slice(`${field}: `.length)) : error;
}
