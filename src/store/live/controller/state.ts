import { AnnalsError } from '../../../errors/index.ts';
import type { CallOptions } from '../../core/options.ts';
import type { RecordParts } from '../../records/parts.ts';
import type { Transaction } from '../../records/write/transaction.ts';
import { type Bookmark, checkName, pathsOf } from '../consume/bookmark.ts';
import type { ControllerReport, ControllerStatus } from './types.ts';

type Needs = Pick<RecordParts, 'transact' | 'notes'>;

const FOLDER = 'controller/';

/** How far a controller has come with deletes. Its objects need no such record, because each start reads them all. */
export interface DeleteProgress {
  /** Every delete up to here was reconciled, or is in `pending`. */
  cursor: string;
  /** The time of `cursor`. */
  time: string;
  /** The last paths of the deleted objects whose calls have yet to succeed. */
  pending: string[];
  /** Digests of the expiries and outside deletes that were seen live, and that the journal may not have yet. */
  unsealed: string[];
}

/** A controller's note. */
export interface ControllerState {
  selection: Bookmark['selection'];
  /** Changes with each active replica. */
  term: string;
  progress: DeleteProgress;
  report: ControllerReport;
}

/** The names of one controller's notes. */
export function notesOf(name: string): { state: string; lead: string } {
  checkName(name, 'controller');
  return { state: `${FOLDER}${name}/state`, lead: `${FOLDER}${name}/lead` };
}

/** Every controller that has run, by name. */
export async function controllerStatuses(parts: Needs, { signal }: CallOptions = {}): Promise<ControllerStatus[]> {
  const notes = await parts.notes.list(FOLDER, { signal });
  const names = new Set([...notes.keys()].map((note) => note.split('/')[1]!));
  return [...names].sort().flatMap((name) => {
    const state = notes.get(notesOf(name).state) as ControllerState | undefined;
    const lead = notes.get(notesOf(name).lead) as { actor: string } | undefined;
    return state ? { name, paths: pathsOf(state.selection), ...(lead && { leader: lead.actor }), ...state.report } : [];
  });
}

/** Deletes the note of a controller that no longer runs. */
export async function removeController({ transact }: Needs, name: string, options: CallOptions): Promise<void> {
  const { state, lead } = notesOf(name);
  const remove = async (tx: Transaction): Promise<void> => {
    const leader = await tx.getNote<{ actor: string }>(lead);
    if (leader) throw new AnnalsError('REFUSED', `${name} is being run by ${leader.actor}. Stop it first.`);
    if (!(await tx.getNote(state))) throw new AnnalsError('NOT_FOUND', `No controller is named ${name}.`);
    tx.note(state, undefined);
  };
  await transact(remove, options);
}
