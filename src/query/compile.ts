import { isFields } from '../text/index.ts';
import { meetsCondition, meetsRequirement } from './evaluate.ts';
import { parseRequirements } from './labels.ts';
import { type QueryOptions, refuseMisspelt, wrongShape } from './options.ts';
import { parseConditions } from './where.ts';

export type Predicate = (value: unknown) => boolean;

/** Parses a label selector, and returns a function that tests a map of labels against it. */
export function compileLabelSelector(
  selector: NonNullable<QueryOptions['labels']>,
): (labels: Readonly<Record<string, unknown>>) => boolean {
  const requirements = parseRequirements(selector);
  return (labels) => {
    for (const requirement of requirements) {
      const { key } = requirement;
      if (!meetsRequirement(Object.hasOwn(labels, key) ? labels[key] : undefined, requirement)) return false;
    }
    return true;
  };
}

function labelsOf(value: unknown): Record<string, unknown> {
  const labels = isFields(value) && ((isFields(value.metadata) && value.metadata.labels) || value.labels);
  return isFields(labels) ? labels : {};
}

/** One test for all of a query's conditions. Undefined when the query has none. */
export function compileQuery(options: QueryOptions<never>): Predicate | undefined {
  refuseMisspelt(options);
  const { labels, where } = options;
  const tests: Predicate[] = [];
  if (labels) {
    const matches = compileLabelSelector(labels);
    tests.push((value) => matches(labelsOf(value)));
  }
  if (typeof where === 'function') {
    tests.push((value) => {
      const result: unknown = where(value as never);
      if (result instanceof Promise) throw wrongShape('where');
      return Boolean(result);
    });
  } else if (where) {
    for (const condition of parseConditions(where)) tests.push((value) => meetsCondition(value, condition));
  }
  return tests.length === 0 ? undefined : (value) => tests.every((test) => test(value));
}
