import type { Entry } from '../../store/index.ts';
import { manifestOf as pastManifestOf, manifestsOf } from '../../sync/restore/manifests.ts';
import { pastObjectOf, readPast } from '../../sync/restore/past.ts';
import type { Invocation } from '../invocation.ts';
import { toYaml } from '../terminal/formats.ts';
import { drained, note, warn, write } from '../terminal/output.ts';
import { manifestOf } from './manifest.ts';
import type { Reader } from './reader.ts';
import type { Subject } from './subject.ts';

/** Says how many objects of each kind are left to their controllers. */
export function noteLeftToControllers(counts: [kind: string, count: number][]): void {
  const kinds = counts.map(([kind, count]) => `${kind} (${count})`).join(', ');
  if (kinds) note(`Left to the controllers that make them: ${kinds}.`);
}

/** Prints the objects that a restore would write, in its order. */
export async function printPastManifests(
  cli: Invocation,
  reader: Reader,
  { selection, query }: Subject,
  rev: number | undefined,
): Promise<void> {
  const past = await readPast(reader, selection, { ...query, rev, signal: cli.signal });
  for await (const { manifest, warning } of manifestsOf(reader, past, cli.signal)) {
    if (warning) warn(warning);
    if (manifest) write(`---\n${await toYaml(manifest)}`);
    await drained();
  }
  for (const { key, error } of past.summary.invalid) warn(`${key} cannot be read: ${error}`);
  noteLeftToControllers([...past.made].map(([kind, { count }]) => [kind, count]));
}

/** The manifest of one record, as of a revision. It warns of what the manifest alone cannot do. */
export async function manifestAt(
  cli: Invocation,
  reader: Reader,
  entry: Entry,
  rev: number | undefined,
): Promise<object> {
  const plain = manifestOf(entry);
  const one = pastObjectOf(entry);
  const { manifest = plain, warning } = one ? await pastManifestOf(reader, one, { rev, signal: cli.signal }) : {};
  if (warning) warn(warning);
  return manifest;
}
