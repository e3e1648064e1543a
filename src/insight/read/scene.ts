import type { ObjectName } from '../../events/index.ts';
import { encodeSegment, NONE } from '../../keys/path.ts';
import { companionOf, isUnwell, ownersOf, selects, textAt, worse } from '../../kinds/index.ts';
import { fieldAt, isFields } from '../../text/index.ts';
import { factsOf } from './facts.ts';
import { type HistorySource, iso, type Window } from './history-source.ts';
import { findObject } from './subject.ts';
import { allFactsOf, joinTraces, readTraces, type Trace, type Wanted } from './traces.ts';

/** The subject and the objects whose health is part of its own, within a window. */
export interface Scene {
  window: Window;
  subject: Trace;
  /** The subject if it is a workload, and otherwise the workloads that it selects, owns or contains. */
  workloads: Trace[];
  /** The pods of those workloads, or the subject if it is a pod. */
  pods: Trace[];
  /** The Services that selected those pods at some time, or that the subject names. */
  services: Trace[];
}

const MOST_WORKLOADS = 20;
/** Controllers add these labels to a pod, so a Service that asks for one may select pods whose template lacks it. */
const ADDED_LABEL =
  /^(pod-template-hash|controller-revision-hash|job-name|(statefulset|apps|batch)\.kubernetes\.io\/.*)$/;

export async function readScene(source: HistorySource, object: ObjectName, window: Window): Promise<Scene> {
  const subject = await readSubject(source, object, window);
  const keys = await workloadsOf(source, object, window);
  const members = await Promise.all(keys.map((path) => readTraces(source, window, [{ path, relation: 'workload' }])));
  const runsPods = object.key.startsWith('deployment/') && object.kind !== 'CronJob';
  const workloads = runsPods ? [subject] : members.flat();
  const { services, homes } = await readServices(source, subject, workloads, window);
  const podPaths = workloads.flatMap(({ paths, object: { key } }) => {
    const [, namespace, , name] = key.split('/');
    const own = [...paths].map((path) => path.split('/')[2]!);
    return [...new Set([NONE, ...own, ...homes.get(key)!])].map((home) => `pod/${namespace}/${home}/${name}`);
  });
  const pods = await readTraces(
    source,
    window,
    podPaths.map((path) => ({ path, relation: 'pod' })),
  );
  return { window, subject, workloads, pods: object.kind === 'Pod' ? [subject] : pods, services };
}

async function readSubject(source: HistorySource, object: ObjectName, window: Window): Promise<Trace> {
  const { key } = object;
  const other = companionOf(key) ?? (key.startsWith('service/') ? endpointsOf(key) : undefined);
  const traces = await readTraces(
    source,
    window,
    [key, other ?? []].flat().map((path) => ({ path, relation: 'self' })),
  );
  const empty: Trace = { object, relation: 'self', versions: [], paths: new Set([key]) };
  return { ...(withSecondRecords(traces)[0] ?? empty), object };
}

function endpointsOf(service: string): string {
  return service.replace(/^service/, 'endpoint');
}

/** Joins each node with its status, and each Service with its endpoints. */
export function withSecondRecords(traces: readonly Trace[]): Trace[] {
  const at = (path: string | undefined): Trace | undefined => traces.find(({ paths }) => paths.has(path!));
  return traces.flatMap((trace) => {
    const [path = ''] = trace.paths;
    if (path.startsWith('endpoint/')) return [];
    if (path.startsWith('service/'))
      return joinTraces(trace, at(endpointsOf(path)), (_, endpoints) => ({
        health: endpoints.health,
        problems: endpoints.problems,
      }));
    if (path.startsWith('node/status/')) return at(companionOf(path)) ? [] : trace;
    if (!path.startsWith('node/')) return trace;
    return joinTraces(trace, at(companionOf(path)), ({ health: info }, { health, problems }) => {
      const label = [health.label, info.label].filter(Boolean).join(',');
      return { health: { level: worse(health.level, info.level), label }, problems };
    });
  });
}

/** The paths of the workloads that an object selects, owns or contains. Those that are unwell come first. */
async function workloadsOf(source: HistorySource, object: ObjectName, window: Window): Promise<string[]> {
  const { key, kind, name } = object;
  const namespace = kind === 'Namespace' ? name : object.namespace;
  const mayOwn = kind === 'CronJob' || (key.startsWith('resource/') && kind !== 'ReplicaSet');
  if (namespace === undefined || !(mayOwn || kind === 'Namespace' || key.startsWith('service/'))) return [];
  const all = `deployment/${encodeSegment(namespace)}`;
  const under = key.startsWith('service/') ? `${all}/${encodeSegment(name)}` : all;
  const isOwned = (value: unknown): boolean =>
    ownersOf(value).some((owner) => owner.kind === kind && owner.name === name);

  const found: { key: string; order: number }[] = [];
  for await (const { key: path, value, rev } of source.entries([under], source.end)) {
    if (mayOwn && !isOwned(value)) continue;
    const created = Date.parse(textAt(value, 'metadata.creationTimestamp'));
    const order = isUnwell(factsOf(path, value).health.level) ? source.end.rev + rev : rev;
    found.push({ key: path, order: kind === 'CronJob' ? created : order });
  }
  const keys = new Set(found.sort((a, b) => b.order - a.order).map((each) => each.key));
  // Only the latest run tells how a CronJob is doing.
  if (kind === 'CronJob') return [...keys].slice(0, 1);
  // A workload that a Service has lost matters as much as one that it still has.
  if (under !== all)
    for await (const event of source.changes([under], window)) if (keys.size <= MOST_WORKLOADS) keys.add(event.key);
  if (keys.size > MOST_WORKLOADS) {
    const reason = `only ${MOST_WORKLOADS} workloads were examined`;
    source.note({ type: 'truncated', paths: [under], from: iso(0), reason });
  }
  const kept = [...keys].slice(0, MOST_WORKLOADS);
  if (under === all) return kept;
  const located = await Promise.all(kept.map((path) => findObject(source, path)));
  return [...new Set(located.flatMap((each) => each?.object.key ?? []))];
}

/** The Services of a scene, and for each workload the names of all the Services that its pods may be filed under. */
async function readServices(
  source: HistorySource,
  subject: Trace,
  workloads: readonly Trace[],
  window: Window,
): Promise<{ services: Trace[]; homes: Map<string, string[]> }> {
  const selected = workloads.length > 0 ? workloads : [subject];
  const labelsOf = (traces: readonly Trace[]): Map<string, string>[] =>
    allFactsOf(traces).flatMap(({ podLabels }) => podLabels ?? []);
  const labels = labelsOf(selected);
  const named = new Set(
    allFactsOf([subject]).flatMap(({ references }) =>
      references.filter(({ relation }) => relation === 'service').map(({ path }) => path),
    ),
  );
  const { namespace } = selected[0]!.object;
  const wanted: Wanted[] = [...named].map((path) => ({ path, relation: 'service' }));
  if (labels.length > 0) {
    const only = (service: unknown): boolean => maySelect(fieldAt(service, 'spec.selector'), labels);
    wanted.push({ path: `service/${encodeSegment(namespace!)}`, relation: 'service', only });
  }
  const candidates = await readTraces(source, window, wanted);
  const homesOf = (workload: Trace): string[] =>
    candidates
      .filter((service) => allFactsOf([service]).some(({ selector }) => maySelect(selector, labelsOf([workload]))))
      .map(({ object }) => encodeSegment(object.name));
  const isSure = (service: Trace): boolean =>
    named.has(service.object.key) ||
    allFactsOf([service]).some(
      ({ selector }) => isFields(selector) && labels.some((each) => selects({ matchLabels: selector }, each)),
    );
  const services = candidates.filter((service) => isSure(service) && service.object.key !== subject.object.key);
  const endpoints = services.map(({ object }): Wanted => ({ path: endpointsOf(object.key), relation: 'service' }));
  return {
    services: withSecondRecords([...services, ...(await readTraces(source, window, endpoints))]),
    homes: new Map(workloads.map((workload) => [workload.object.key, homesOf(workload)])),
  };
}

function maySelect(selector: unknown, labels: readonly Map<string, string>[]): boolean {
  const all = Object.entries(isFields(selector) ? selector : {});
  const matchLabels = Object.fromEntries(all.filter(([name]) => !ADDED_LABEL.test(name)));
  return all.length > 0 && labels.some((each) => selects({ matchLabels }, each));
}

/** Each trace of a scene, once. */
export function tracesOf({ subject, workloads, pods, services }: Scene): Trace[] {
  return [...new Set([subject, ...workloads, ...services, ...pods])];
}
