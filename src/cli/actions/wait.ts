import {
  annotationWait,
  completionWait,
  type ConditionFn,
  conditionWait,
  createWaiter,
  deletionWait,
  labelWait,
  type ObjectLocation,
  readinessWait,
  type WaitProgress,
} from '../../k8s/index.ts';
import { describeObject } from '../../k8s/objects.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printItems } from '../terminal/items.ts';
import { note, print, warn } from '../terminal/output.ts';
import { safe } from '../terminal/text.ts';
import { connectCluster } from './cluster-clients.ts';

interface Options {
  for: string;
  namespace?: string;
  timeout?: number;
  allowFailure?: boolean;
}

const PLAIN = new Map([
  ['delete', deletionWait],
  ['complete', completionWait],
  ['ready', readinessWait],
]);

const KEYED = new Map([
  ['condition', conditionWait],
  ['label', labelWait],
  ['annotation', annotationWait],
]);

function conditionOf(text: string): ConditionFn {
  const [, what = '', key, value] = /^([^=]*)(?:=([^=]+)(?:=(.*))?)?$/s.exec(text) ?? [];
  const condition = key ? KEYED.get(what.toLowerCase())?.(key, value) : PLAIN.get(what.toLowerCase())?.();
  if (condition) return condition;
  throw usageError(
    `Cannot wait for ${JSON.stringify(text)}. --for takes delete, complete, ready, condition=TYPE[=STATUS], ` +
      'label=KEY[=VALUE] or annotation=KEY[=VALUE].',
  );
}

function locationOf(text: string, namespace: string | undefined): ObjectLocation {
  const [, type, name] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  if (type && name) return { type, name, namespace };
  throw usageError(`${JSON.stringify(text)} is not KIND/NAME. Write it as deployment/web, with -n for the namespace.`);
}

export async function wait(cli: Invocation, options: Options, objects: string[]): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { namespace, timeout = 300_000, allowFailure } = options;
  const condition = conditionOf(options.for);
  const resources = objects.map((text) => locationOf(text, namespace));
  const onProgress = ({ resource, state, detail, error }: WaitProgress): void => {
    const line = safe(`${describeObject(resource.kind, resource)}: ${detail}`);
    // This kind can never meet the condition. Exiting 0 would tell a script that the object had met it.
    if (state === 'skipped' && !allowFailure) throw usageError(`${line}. Try --for ready.`);
    if (state === 'pending') note(line);
    else if (state === 'met' && format === 'table') print(line);
    else if (error && allowFailure) warn(error.message);
  };
  const request = { resources, condition, options: { timeout, allowFailure }, onProgress, signal: cli.signal };
  const results = await createWaiter(await connectCluster(cli)).wait(request);
  if (format === 'table') return;
  const items = results.map(({ resource, state, detail }) => ({ ...resource, state, detail }));
  await printItems(format, items);
}
