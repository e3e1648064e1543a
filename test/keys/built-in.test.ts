import { expect, test } from 'vitest';
import { builtInDefinitions } from '../../src/keys/built-in.ts';
import { homesOf } from '../../src/keys/moves.ts';
import { matchesPattern } from '../../src/keys/path.ts';
import { movesWithin, recordIdOf } from '../../src/kinds/index.ts';
import { builtInKinds } from '../../src/sync/mirror/model/kinds.ts';

test('the collections that declare a source are exactly those that the mirror writes', () => {
  // The mirror also describes the cluster itself, and keeps every kind that is not built in under `resource`.
  const written = new Set([...builtInKinds.flatMap(({ collections }) => collections), 'cluster', 'resource']);
  const declared = builtInDefinitions.filter(({ source }) => source).map(({ root }) => root);
  expect(declared.toSorted()).toEqual([...written].toSorted());
});

// The store learns how records move from their definitions. The page cannot use that rule without loading every schema,
// so src/kinds has a rule of its own.
test.for(builtInDefinitions)('the store and src/kinds agree on how the records of $root move', (definition) => {
  const { root, segments } = definition;
  const path = [root, ...segments].join('/');
  const homes = homesOf(path, definition);
  expect(movesWithin(path)).toBe(homes?.slice(0, homes.indexOf('*')));
  for (const index of segments.keys()) {
    const other = [root, ...segments.with(index, 'other')].join('/');
    const isHome = homes !== undefined && matchesPattern(homes.split('/'), other);
    expect(recordIdOf(other) === recordIdOf(path), other).toBe(isHome);
  }
});
