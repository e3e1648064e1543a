import type { Client, KindStatus } from '../../client/index.ts';
import { healthFields, isStandardGroup, STANDARD_KINDS } from '../../kinds/index.ts';
import { type Records, useRecords } from './records.ts';
import type { Route } from './route.ts';

/** An address has room for about this many paths. */
const MOST_PATHS = 60;

/** These records are polled, so that they never take one of the browser's few connections for good. */
const NAMED_KINDS = { fields: healthFields('resource'), poll: 3000 };
const ALL_KINDS = {
  ...NAMED_KINDS,
  except: STANDARD_KINDS.map(({ path }) => path).filter((path) => path.startsWith('resource/')),
};

/** The custom resources at the route's moment, with only the fields that tell their health. */
export function useCustomResources(client: Client, kinds: readonly KindStatus[] | undefined, route: Route): Records {
  const paths = (kinds ?? [])
    .filter(({ path, group, unrecorded }) => path.startsWith('resource/') && !isStandardGroup(group) && !unrecorded)
    .map(({ path }) => path);
  const isNamed = paths.length <= MOST_PATHS;
  return useRecords(client, isNamed ? paths : ['resource'], isNamed ? NAMED_KINDS : ALL_KINDS, route);
}
