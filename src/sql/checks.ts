import { AnnalsError } from '../errors/index.ts';
import { listNames } from '../text/index.ts';
import type { SqlOptions } from './options.ts';
import type { QueryNeeds } from './protocol.ts';
import type { Reading, Source } from './read/source.ts';

// Each of these refuses a query that would otherwise get a confident answer to another question.

/** A query for a cluster that is not there would otherwise answer that the cluster is empty. */
export function checkClusters(sources: readonly Source[], needs: QueryNeeds): void {
  const names = sources.map(({ name }) => name);
  const unknown = Object.values(needs)
    .flatMap(({ clusters = [] }) => clusters)
    .find((name) => !names.includes(name));
  if (unknown === undefined) return;
  throw new AnnalsError('NOT_FOUND', `There is no cluster '${unknown}'. The query can read: ${listNames(names)}.`);
}

/** A query of the state alone would otherwise ignore the bounds of history, and answer for now. */
export function checkPoints({ records, containers, ...ofHistory }: QueryNeeds, { since, until }: SqlOptions): void {
  if ((since ?? until) === undefined || Object.keys(ofHistory).length > 0 || !(records ?? containers)) return;
  const problem = 'since and until bound changes, events and gaps, and the query reads none of those.';
  throw new AnnalsError('INVALID', `${problem} For the records as they were, use at.`);
}

/** A registry that has two names would otherwise count twice. */
export async function checkDistinct(readings: readonly Reading[]): Promise<void> {
  for (const [index, { name, tables }] of readings.entries()) {
    for (const earlier of readings.slice(0, index)) {
      if (!(await tables.isSameAs(earlier.tables))) continue;
      throw new AnnalsError(
        'INVALID',
        `The clusters ${earlier.name} and ${name} are one registry, which would count twice.`,
      );
    }
  }
}
