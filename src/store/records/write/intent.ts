import { AnnalsError, checkWhole } from '../../../errors/index.ts';
import type { Key } from '../../../keys/index.ts';
import type { Catalog } from '../../core/catalog/catalog.ts';
import type { Encoded } from '../../core/codec/codec.ts';
import type { Concealment } from '../../core/codec/concealed.ts';
import { type Meta, parseEnvelope, stampOf } from '../../core/codec/envelope.ts';
import { alreadyExists, ConflictError, notFound } from '../../core/errors.ts';
import { checkTtl, limits } from '../../core/limits.ts';
import type { Attribution, Conditions, StorageOptions } from '../../core/options.ts';
import type { CoreParts } from '../../core/parts.ts';

type Needs = Pick<CoreParts, 'settings' | 'codec'>;

export type WriteVerb = 'create' | 'replace' | 'put' | 'delete';
export type IntentOptions = Attribution & Conditions & StorageOptions & { concealed?: Concealment | undefined };

/** A change to one record that has passed every check which needs no etcd. */
export interface Intent {
  key: Key;
  /** Absent for a delete. */
  encoded: Encoded | undefined;
  meta: Meta;
  /**
   * What must be true of the record. A number is its revision. If undefined, a delete that finds nothing is skipped.
   */
  expect: 'absent' | 'present' | number | undefined;
  /** The lease to use in place of a shared lease for `meta.ttl`. */
  lease: string | undefined;
  /** The caller has waived the checks that protect what is stored. */
  force: boolean;
}

const EXPECTATIONS = { create: 'absent', replace: 'present', delete: 'present', put: undefined } as const;

export function checkConditions({ rev, force }: Conditions): void {
  checkWhole('rev', rev);
  if (force && rev !== undefined) {
    throw new AnnalsError('INVALID', 'force waives the check that rev asks for. Give one of them, not both.');
  }
}

function checkText(name: string, text: unknown): void {
  if (text !== undefined && typeof text !== 'string') throw new AnnalsError('INVALID', `${name} must be a string.`);
  if (text && text.length > limits.textLength) {
    throw new AnnalsError('TOO_LARGE', `${name} may have ${limits.textLength} characters, and has ${text.length}.`);
  }
}

/** What a caller may know of a value. */
interface ValueFacts {
  /** The collection version that the value has, if that is not the current version. */
  version?: number | undefined;
  /** The value as JSON. */
  serialized?: Buffer | undefined;
}

/** `value` must have been validated. It is serialized here, so later changes to it are not stored. */
export function intentOf(
  { codec, settings }: Needs,
  verb: WriteVerb,
  key: Key,
  value: unknown,
  options: IntentOptions,
  { version = key.definition.version, serialized }: ValueFacts = {},
): Intent {
  const { rev, force = false, ttl, origin, concealed, encrypt = key.definition.encrypted } = options;
  checkConditions(options);
  checkTtl(ttl);
  const meta: Meta = stampOf(options, settings.actor);
  checkText('actor', meta.actor);
  checkText('reason', meta.reason);
  if (verb === 'create' ? Boolean(rev) : verb !== 'put' && rev === 0) {
    throw new AnnalsError(
      'INVALID',
      `${verb} cannot succeed with rev ${rev}, since rev 0 means that the record is absent.`,
    );
  }
  const expect = rev ?? (force ? undefined : EXPECTATIONS[verb]);
  if (verb === 'delete') return { key, encoded: undefined, meta, expect, lease: undefined, force };
  if (key.definition.encrypted && !encrypt && !origin?.owner) {
    throw new AnnalsError('INVALID', `${key.path} is in an encrypted collection, so encrypt cannot be turned off.`);
  }
  if (ttl !== undefined) meta.ttl = ttl;
  if (version > 1) meta.version = version;
  const encoded = codec.encode(key.path, value, meta, encrypt, serialized, concealed);
  return { key, encoded, meta, expect, lease: undefined, force };
}

/** Throws unless a record at revision `actual`, 0 for none, is what the intent expects. */
export function checkExpectation({ key: { path }, expect }: Intent, actual: number): void {
  if (expect === 'absent' && actual > 0) throw alreadyExists(path);
  if (expect === 'present' && actual === 0) throw notFound(path);
  if (typeof expect === 'number' && expect !== actual) throw new ConflictError(path, expect, actual);
}

/** Merges two changes that a transaction makes to one record. A `rev` always refers to the stored record. */
export function combine(earlier: Intent, later: Intent): Intent {
  const { expect, key } = later;
  if (typeof expect !== 'number') {
    checkExpectation(later, earlier.encoded ? 1 : 0);
    return { ...later, expect: earlier.expect };
  }
  if (![undefined, expect, expect === 0 ? 'absent' : 'present'].includes(earlier.expect)) {
    throw new AnnalsError('INVALID', `rev ${expect} contradicts this transaction's earlier write to ${key.path}.`);
  }
  return later;
}

/** Refuses to change a record that has an owner. */
export function refuseOwned(catalog: Catalog, path: string, bytes: Buffer): void {
  const owner = parseEnvelope(bytes)?.annals.owner;
  if (owner === undefined) return;
  const remedy = catalog.sourceNamed(owner)?.howToChange ?? `Change it through ${owner}.`;
  throw new AnnalsError('FORBIDDEN', `${path} belongs to the ${owner} and is read-only. ${remedy}`);
}

/** Refuses to put over a record that the program cannot read, as that would lose what the newer version added. */
export function refuseNewer({ key: { path, definition }, meta }: Intent, bytes: Buffer): void {
  const stored = parseEnvelope(bytes)?.annals.version ?? 1;
  if (stored <= Math.max(definition.version, meta.version ?? 1)) return;
  throw new AnnalsError(
    'REFUSED',
    `${path} was written with version ${stored} of its collection, and this program has ${definition.version}. ` +
      'Upgrade the program, or pass force to overwrite the record.',
  );
}
