import type { ZodType } from 'zod';

/** Turns a value of the version before into a value of this one. Its result is validated. */
// oxlint-disable-next-line typescript/no-explicit-any -- the old shape is known only to the function's author
export type Upgrade = (old: any) => unknown;

/** Everything that the registry needs to know about a collection. */
export interface Definition {
  /** The path's fixed start, such as `pod` or `node/info`. */
  readonly root: string;
  /** The names of the segments after the root. */
  readonly segments: readonly string[];
  readonly schema: ZodType;
  readonly version: number;
  readonly upgrades: Readonly<Record<number, Upgrade>>;
  readonly encrypted: boolean;
  /** @internal The schema only checks: values are stored and returned exactly as given. */
  readonly verbatim?: boolean;
  /** @internal Built from a stored descriptor, whose schema says nothing of older versions. */
  readonly described?: boolean;
  /** @internal The definition that `withSchema` narrowed. Written values must fit it as well. */
  readonly narrows?: Definition;
}
