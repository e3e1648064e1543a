import { builtInKinds } from '../../../src/sync/mirror/model/kinds.ts';

/** A scope that leaves out the other built-in kinds. */
export const only = (...resources: string[]) => ({
  exclude: builtInKinds.map(({ mapping }) => mapping.resource).filter((resource) => !resources.includes(resource)),
});
