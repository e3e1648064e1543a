import type { ResourceObject, ResourcesConfigObject } from './kinds.ts';

/** Why a pool's configs cannot all be built. */
export type NeedsProblem = { message: string } & (
  | { problem: 'shortage'; type: string; needed: number; available: number }
  | { problem: 'cycle'; types: string[] }
);

/** Checks that every resource with a config, and at least one for each config, can be built at the same time. */
export function findNeedsProblems(configs: ResourcesConfigObject[], resources: ResourceObject[]): NeedsProblem[] {
  const stock = new Map<string, number>();
  for (const { spec } of resources) stock.set(spec.type, (stock.get(spec.type) ?? 0) + 1);
  const recipes = new Map(configs.map(({ metadata, spec }) => [metadata.name ?? '', spec.needs]));
  const demand = new Map<string, number>();
  for (const [built, needs] of recipes) {
    for (const [type, count] of Object.entries(needs)) {
      demand.set(type, (demand.get(type) ?? 0) + count * (stock.get(built) ?? 1));
    }
  }
  const problems: NeedsProblem[] = [];
  for (const [type, needed] of demand) {
    const available = stock.get(type) ?? 0;
    const message = `The configs need ${needed} of ${type}, and the pool has ${available}.`;
    if (available < needed) problems.push({ problem: 'shortage', type, needed, available, message });
  }
  const visited = new Set<string>();
  const visit = (type: string, trail: string[]): void => {
    if (trail.includes(type)) {
      const types = [...trail.slice(trail.indexOf(type)), type];
      problems.push({ problem: 'cycle', types, message: `The needs go in a circle: ${types.join(' needs ')}.` });
    } else if (!visited.has(type)) {
      visited.add(type);
      for (const needed of Object.keys(recipes.get(type) ?? {})) visit(needed, [...trail, type]);
    }
  };
  for (const type of recipes.keys()) visit(type, []);
  return problems;
}
