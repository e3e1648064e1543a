import * as z from 'zod';
import type { WriteRequest } from '../../../events/index.ts';
import type { FileRef } from '../../journal/format/archive-link.ts';
import type { Column } from './columns.ts';
import { listOf } from './schemas.ts';
import { type FetchedGroup, jsonOf, type TableRef, type TableShape, textOf } from './table.ts';

// A table of requests holds requests of one day, sorted by subject and time. Requests may come long after their
// changes, so these tables are filed by time, apart from the change files.

/** A table of requests. */
export interface RequestFile extends TableRef {
  rows: number;
  /** The times at which its first and its last request ended. */
  from: number;
  to: number;
  /** The revision at which its newest request was stored in etcd. */
  stored: number;
}

/** Stands for the list of all tables of requests. */
export interface RequestFiles {
  list: FileRef;
  bytes: number;
}

/** What is noted of each group of requests. */
export interface RequestFacts {
  firstSubject: string;
  lastSubject: string;
}

export const REQUEST_COLUMNS: readonly Column<WriteRequest>[] = [
  { name: 'subject', type: 'text', of: ({ subject }) => subject, isRequired: true, hasBounds: true },
  { name: 'time', type: 'time', of: ({ ended }) => ended, isRequired: true, hasBounds: true },
  { name: 'took', type: 'integer', of: ({ began, ended }) => ended - began, isRequired: true },
  { name: 'source', type: 'text', of: ({ source }) => source, isRequired: true },
  { name: 'verb', type: 'text', of: ({ verb }) => verb, isRequired: true },
  { name: 'part', type: 'text', of: ({ part }) => part },
  { name: 'uid', type: 'text', of: ({ uid }) => uid },
  { name: 'from_version', type: 'text', of: ({ from }) => from },
  { name: 'to_version', type: 'text', of: ({ to }) => to },
  { name: 'digest', type: 'text', of: ({ digest }) => digest },
  { name: 'effect', type: 'text', of: ({ effect }) => effect },
  { name: 'reason', type: 'text', of: ({ reason }) => reason },
  { name: 'username', type: 'text', of: ({ user }) => user.name, isRequired: true },
  { name: 'groups', type: 'text', of: ({ user }) => user.groups && JSON.stringify(user.groups) },
  { name: 'impersonated_by', type: 'text', of: ({ user }) => user.impersonatedBy },
  { name: 'agent', type: 'text', of: ({ user }) => user.agent },
  { name: 'address', type: 'text', of: ({ user }) => user.address },
];

export const REQUEST_TABLE: TableShape<RequestFacts> = {
  columns: REQUEST_COLUMNS,
  facts: z.object({ firstSubject: z.string(), lastSubject: z.string() }),
};

const groupsSchema = listOf(z.string());

export async function requestsOf(group: FetchedGroup): Promise<WriteRequest[]> {
  const columns = await group(REQUEST_COLUMNS.map(({ name }) => name));
  const users = new Map<string, WriteRequest['user']>();
  return Array.from(columns.time!, (time, at): WriteRequest => {
    const text = (name: string): string | undefined => textOf(columns[name]![at]);
    const about = ['username', 'groups', 'impersonated_by', 'agent', 'address'].map(text);
    const id = about.join('\n');
    if (!users.has(id))
      users.set(
        id,
        group.checked(() => userOf(about)),
      );
    return {
      subject: text('subject')!,
      began: Number(time) - Number(columns.took![at]),
      ended: Number(time),
      user: users.get(id)!,
      source: text('source') as WriteRequest['source'],
      verb: text('verb') as WriteRequest['verb'],
      uid: text('uid'),
      from: text('from_version'),
      to: text('to_version'),
      digest: text('digest'),
      part: text('part'),
      effect: text('effect') as WriteRequest['effect'],
      reason: text('reason'),
    };
  });
}

function userOf([name, groups, impersonatedBy, agent, address]: (string | undefined)[]): WriteRequest['user'] {
  return {
    name: name!,
    ...(groups && { groups: groupsSchema.parse(jsonOf(groups)) }),
    ...(impersonatedBy && { impersonatedBy }),
    ...(agent && { agent }),
    ...(address && { address }),
  };
}
