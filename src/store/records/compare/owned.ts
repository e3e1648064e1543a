import { AnnalsError } from '../../../errors/index.ts';
import { parseEnvelope } from '../../core/codec/envelope.ts';
import type { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';
import type { TouchedRecord } from './between.ts';

type Needs = Pick<RecordParts, 'catalog' | 'records' | 'list'>;

const MOST_SHOWN = 10;

/** A record that only its owner may change. */
export interface Owned {
  path: string;
  owner: string;
  /** It was there at the revision to restore. */
  existed: boolean;
}

/** The record, if it has an owner now or had one then. */
export function ownedOf({ path, before, after }: TouchedRecord): Owned[] {
  const owner = before?.meta.owner ?? after?.meta.owner;
  return owner === undefined ? [] : [{ path, owner, existed: after !== undefined }];
}

/** Refuses to restore records that have an owner, and says what to do instead. */
export async function refuseToRestoreOwned(
  parts: Needs,
  selector: Selector,
  touched: readonly Owned[],
  rev: number,
  signal?: AbortSignal,
): Promise<void> {
  const owned = [...touched];
  const path = selector.onlyPath;
  if (path !== undefined && touched.length === 0) {
    const stored = await parts.records.stored(path, { signal });
    const owner = stored && parseEnvelope(stored.bytes)?.annals.owner;
    if (owner !== undefined) owned.push({ path, owner, existed: true });
  }
  if (owned.length === 0) return;

  const remedies = new Set<string>();
  let looked = 0;
  // Many records may have the same remedy, so more are looked at than are shown.
  for (; looked < owned.length && remedies.size < MOST_SHOWN; looked++) {
    remedies.add(await remedyFor(parts, owned[looked]!, rev, signal));
  }
  if (looked < owned.length) remedies.add(`(and likewise for ${owned.length - looked} more)`);
  const others = owned.length > 1 ? ` and ${owned.length - 1} more are` : ' is';
  const { owner } = owned[0]!;
  const why = parts.catalog.sourceNamed(owner)?.whyNoRestore ?? `owned by ${owner}. Instead`;
  const lines = [...remedies].map((remedy) => `\n  ${remedy}`).join('');
  throw new AnnalsError('REFUSED', `Nothing was restored: ${owned[0]!.path}${others} ${why}:${lines}`);
}

async function remedyFor(parts: Needs, owned: Owned, rev: number, signal?: AbortSignal): Promise<string> {
  const { path, owner, existed } = owned;
  const find = async (pattern: string): Promise<string | undefined> => {
    const { items, invalid } = await parts.list(pattern, { rev, limit: 1, signal });
    return (items[0] ?? invalid[0])?.key;
  };
  return (
    parts.catalog.sourceNamed(owner)?.howToRestore({ path, rev, existed, find }) ?? `change ${path} through ${owner}`
  );
}
