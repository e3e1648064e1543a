export { compileQuery, compileLabelSelector, type Predicate } from './compile.ts';
export { meetsRequirement } from './evaluate.ts';
export { hintsAbout } from './hints.ts';
export { checkIntended, checkIntendedPath, refuseQuery } from './intended.ts';
export { findByName, fullNameOf } from './kind-name.ts';
export { parseRequirements } from './labels.ts';
export type { QueryOptions, Where } from './options.ts';
export { searchTest } from './search.ts';
export { correctPoint, formatDuration, parseDuration, parsePoint, type Point } from './time.ts';
