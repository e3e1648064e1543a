import { parseEnvelope } from '../../core/codec/envelope.ts';
import { OwnedRecordError } from '../../core/errors.ts';
import type { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';
import type { TouchedRecord } from './between.ts';

type Needs = Pick<RecordParts, 'catalog' | 'records'>;

/** A record that only its owner may change. */
export interface Owned {
  path: string;
  owner: string;
}

/** The record, if it has an owner now or had one then. */
export function ownedOf({ path, before, after }: TouchedRecord): Owned[] {
  const owner = before?.meta.owner ?? after?.meta.owner;
  return owner === undefined ? [] : [{ path, owner }];
}

/** Refuses to restore records that have an owner, and says what to do instead. */
export async function refuseToRestoreOwned(
  parts: Needs,
  selector: Selector,
  touched: readonly Owned[],
  signal?: AbortSignal,
): Promise<void> {
  const owned = [...touched];
  const path = selector.onlyPath;
  if (path !== undefined && touched.length === 0) {
    const stored = await parts.records.stored(path, { signal });
    const owner = stored && parseEnvelope(stored.bytes)?.annals.owner;
    if (owner !== undefined) owned.push({ path, owner });
  }
  const [first] = owned;
  if (!first) return;
  const others = owned.length > 1 ? ` and ${owned.length - 1} more are` : ' is';
  const why = parts.catalog.sourceNamed(first.owner)?.whyNoRestore ?? `owned by ${first.owner}. Make the change there.`;
  throw new OwnedRecordError(`Nothing was restored: ${first.path}${others} ${why}`, first.owner);
}
