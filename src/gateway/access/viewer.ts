import { parsePath } from '../../keys/path.ts';
import type { Viewer } from '../../sql/read/source.ts';
import type { CollectionInfo } from '../../store/index.ts';
import { errorFor } from './archive.ts';
import { gapFor, stalenessFor, unrecordedFor } from './freshness.ts';
import type { Grant } from './grant.ts';
import { Presenter } from './presenter.ts';
import { reaches } from './selection.ts';

/** The store tests each record against each path. Past this many, it is spared more by being given the wider path. */
const MOST_PLACES = 500;

/** What SQL shows of one registry to a caller who may not see all of it. */
export function viewerFor(grant: Grant, collections: readonly CollectionInfo[]): Viewer {
  const presenter = new Presenter(grant, collections);
  return {
    narrow({ path, namespace }) {
      const parts = grant
        .narrow(parsePath(path))
        .filter((pattern) => collections.some((collection) => reaches(pattern, collection, namespace)));
      return parts.length > MOST_PLACES
        ? [{ path, namespace }]
        : parts.map((part) => ({ path: part.join('/'), namespace }));
    },
    record: (entry) => presenter.record(entry),
    event: (event) => presenter.event(event),
    invalid: (records) => presenter.invalid(records),
    gap: (gap) => gapFor(grant, gap),
    stale: (stale) => stalenessFor(grant, stale),
    unrecorded: (parts) => unrecordedFor(grant, parts) ?? [],
    error: (error) => errorFor(grant, error),
  };
}
