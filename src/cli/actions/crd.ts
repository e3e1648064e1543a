import { messageOf } from '../../errors/index.ts';
import { assertCRD, diffCRD } from '../../k8s/crd/diff.ts';
import { type CrdChange, type CustomResourceDefinition, describeChange } from '../../k8s/crd/types.ts';
import { readManifests } from '../../sync/manifests/read.ts';
import { InputError } from '../../text/index.ts';
import { Exit, report, usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printItems } from '../terminal/items.ts';
import { note, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { count, safe } from '../terminal/text.ts';
import { connectCluster, nameCluster } from './cluster-clients.ts';

interface EnsureOptions {
  filename: string[];
  allowBreaking?: boolean;
  dryRun?: boolean;
  timeout?: number;
}

interface Outcome {
  name: string;
  action: string;
  changes: CrdChange[];
}

/** The CRDs in the input, by name. */
async function readCrds(cli: Invocation, paths: string[]): Promise<Map<string, CustomResourceDefinition>> {
  const manifests = await readManifests(paths, { signal: cli.signal });
  const crds = new Map<string, CustomResourceDefinition>();
  for (const manifest of manifests.filter(({ object }) => object.kind === 'CustomResourceDefinition')) {
    const { object } = manifest;
    try {
      assertCRD(object);
    } catch (error) {
      throw new InputError([manifest.problem([], messageOf(error))]);
    }
    const { name } = object.metadata;
    if (crds.has(name)) throw new InputError([manifest.problem(['metadata', 'name'], `${name} is defined twice.`)]);
    crds.set(name, object);
  }
  const input = paths.join(', ');
  if (crds.size === 0) throw usageError(`There is no CustomResourceDefinition in ${input}.`);
  if (crds.size < manifests.length)
    warn(`Ignoring ${count(manifests.length - crds.size, 'other object')} in ${input}.`);
  return crds;
}

function printOutcome({ name, action, changes }: Outcome): void {
  print(safe(`${name} ${action}`));
  for (const change of changes) {
    print(`  ${change.breaking ? paint('red', 'breaking  ') : 'compatible'}  ${safe(describeChange(change))}`);
  }
}

export async function ensure(cli: Invocation, options: EnsureOptions): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { dryRun, timeout, allowBreaking: allowBreakingChanges } = options;
  const crds = await readCrds(cli, options.filename);
  const clients = await connectCluster(cli);
  if (!dryRun) nameCluster(clients);
  const ensurer = clients.crd({ timeout });
  const settings = { allowBreakingChanges, signal: cli.signal };

  // Every CRD is checked first, so that a refusal never leaves a group of CRDs half upgraded.
  let code: number = Exit.done;
  for (const crd of crds.values()) {
    await ensurer.check(crd, settings).catch((error: unknown) => {
      cli.signal.throwIfAborted();
      code = Math.max(code, report(error));
    });
  }
  if (code !== Exit.done) return code;

  const outcomes: Outcome[] = [];
  for (const [name, crd] of crds) {
    const onProgress = (waitingFor: string): void => note(`${name}: waiting for ${waitingFor}`);
    const { verb, changes } = await ensurer.ensure(crd, { ...settings, dryRun, onProgress });
    const action = verb === 'patched' ? 'configured' : verb;
    outcomes.push({ name, action, changes });
    if (format === 'table') printOutcome({ name, action: dryRun ? `${action} (dry run)` : action, changes });
  }
  if (format !== 'table') await printItems(format, outcomes);
  return Exit.done;
}

function compare(name: string, before?: CustomResourceDefinition, after?: CustomResourceDefinition): Outcome {
  if (!before) return { name, action: 'added', changes: [] };
  if (!after)
    return { name, action: 'removed', changes: [{ path: '.', breaking: true, reason: 'the CRD is removed' }] };
  const changes = diffCRD(before, after);
  return { name, action: changes.length > 0 ? 'changed' : 'unchanged', changes };
}

export async function diff(cli: Invocation, _options: object, oldPath: string, newPath: string): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  if (oldPath === '-' && newPath === '-') throw usageError('Only one of the two can be standard input.');
  const [before, after] = [await readCrds(cli, [oldPath]), await readCrds(cli, [newPath])];
  const names = new Set([...before.keys(), ...after.keys()]);
  const outcomes = [...names].map((name) => compare(name, before.get(name), after.get(name)));
  if (format === 'table') outcomes.forEach(printOutcome);
  else await printItems(format, outcomes);
  return outcomes.some(({ changes }) => changes.some(({ breaking }) => breaking)) ? Exit.refused : Exit.done;
}
