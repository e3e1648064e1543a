import { RolloutFolder } from '../../kinds/index.ts';
import type { StreamEvent } from '../../store/index.ts';
import { type EventPrinter, isRoutineUpdate, joiningMoves, type Row, tablePrinter } from './events.ts';

/** A rollout that holds up more events than this is printed as it stands. */
const MOST_HELD = 10_000;

/** How much a table has left out. */
export interface Folded {
  routine: number;
  underRollouts: number;
}

/** Prints a history, oldest first, with a row for each rollout and none for routine updates. It counts in `folded`. */
export function rolloutPrinter(folded: Folded): EventPrinter {
  const [table, folder] = [tablePrinter(false), new RolloutFolder()];
  const print = (rows: readonly Row[]): void => {
    for (const row of rows) {
      if (row.type === 'rollout') folded.underRollouts += row.folded.length;
      if (isRoutineUpdate(row)) folded.routine++;
      else table.add(row);
    }
  };
  return joiningMoves({
    add(event) {
      print(folder.add(event as StreamEvent));
      if (folder.held > MOST_HELD) print(folder.end());
    },
    flush() {
      print(folder.end());
      table.flush();
    },
  });
}
