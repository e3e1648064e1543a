import type { Concealment } from '../../core/codec/concealed.ts';
import type { Meta, StoredRecord } from '../../core/codec/envelope.ts';
import type { Keyring } from '../../core/codec/keyring.ts';

/** What a row says about its record, for programs that query the files. What is left out follows from the path. */
export interface RecordLabels {
  kind?: string | undefined;
  namespace?: string | undefined;
  name?: string | undefined;
  uid?: string | undefined;
  statusOnly?: boolean;
  /** The latest time that the value gives for what it reports, if queries choose it by that. It is in no column. */
  reportedAt?: number | undefined;
}

/** A value that was stored in the clear. */
export interface ClearVersion extends Pick<StoredRecord, 'path' | 'rev' | 'createRev'> {
  meta: Meta;
  value: unknown;
}

/** Decides how a version is archived instead, if it holds secrets. `value` is what a holder of the keyring may see. */
export type Concealer = (version: ClearVersion) => { value: unknown; concealment: Concealment } | undefined;

/** What the store cannot know of the built-in collections. The encoder's thread is given this when it starts. */
export interface BuiltInRules {
  /** A value is undefined if the record is absent, or cannot be read without a key. */
  labelsOf(path: string, value: unknown, previous: unknown): RecordLabels;
  /** Two values with the same fingerprint differ in nothing but their status. */
  fingerprintOf(value: unknown): string | undefined;
  /** `settings` are the notes in which the sources keep theirs, by name. */
  concealerFor(settings: Readonly<Record<string, unknown>>, keyring: Keyring): Concealer;
}

/** What the encoder must know of a registry to turn its records into rows. */
export interface RegistryFacts {
  cluster: string;
  collections: { root: string; segments: readonly string[]; isBuiltIn: boolean }[];
  settings: Record<string, unknown>;
  keyring: readonly string[];
}
