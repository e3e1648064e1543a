import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inject } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { findProgram } from '../../src/local/binaries/find.ts';
import { run } from '../../src/local/system/run.ts';

export const CHART = fileURLToPath(new URL('../../deploy/chart', import.meta.url));

/** Runs Helm with these values, and out of reach of the developer's own settings and cluster. */
export async function helm(args: string[], { values, kubeconfig }: { values?: object; kubeconfig?: string } = {}) {
  const home = join(inject('runDirectory'), 'helm');
  const env = { PATH: process.env.PATH, HOME: home, KUBECONFIG: kubeconfig ?? join(home, 'no-cluster') };
  const input = JSON.stringify(values);
  return run(await findProgram('helm'), values ? [...args, '--values', '-'] : args, { env, input });
}

/** The objects that the chart makes of these values, with no cluster to ask. */
export async function render(values: object = {}, release = 'annals'): Promise<any[]> {
  const text = await helm(['template', release, CHART, '--namespace', 'annals', '--kube-version', '1.28.0'], {
    values,
  });
  return parseAllDocuments(text).map((document) => document.toJS());
}
