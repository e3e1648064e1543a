import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';

/** The folder of other projects' manifests, which are not part of this repository. */
const samplesDir = process.env.ANNALS_SAMPLES ? resolve(process.env.ANNALS_SAMPLES) : undefined;

/** For `test.skipIf(!hasSamples)`. */
export const hasSamples = samplesDir !== undefined;

/** The path of a file in the samples folder. */
export function sample(name: string) {
  if (samplesDir === undefined) throw new Error('Set ANNALS_SAMPLES, or skip this test unless hasSamples.');
  return join(samplesDir, name);
}

/** The manifests of a sample application. One of them names a version that clusters no longer serve. */
export async function readSample(name: string) {
  return (await readFile(sample(`${name}.yaml`), 'utf8')).replace('policy/v1beta1', 'policy/v1');
}
