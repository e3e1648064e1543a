import { AnnalsError } from '../../../errors/index.ts';
import { checkJson } from '../../core/codec/json.ts';
import { jsonBytes } from '../../core/etcd/types.ts';
import type { Layout } from '../../core/layout.ts';
import type { KeyWrite } from './proposal.ts';

const NOTE_BYTES = 128 * 1024;

export function noteKey(layout: Layout, name: string): string {
  if (!/^[!-~]{1,2048}$/.test(name)) {
    throw new AnnalsError(
      'INVALID',
      `${JSON.stringify(name)} is not a note's name. Use printable ASCII without spaces.`,
    );
  }
  return layout.notes + name;
}

/** Sets a note, or with `undefined` removes it. */
export function noteWrite(layout: Layout, name: string, value: unknown): KeyWrite {
  const key = noteKey(layout, name);
  if (value === undefined) return { key, value };
  checkJson(value, `the note ${name}`);
  const bytes = jsonBytes(value);
  if (bytes.length > NOTE_BYTES) throw new AnnalsError('TOO_LARGE', `The note ${name} may have ${NOTE_BYTES} bytes.`);
  return { key, value: bytes };
}
