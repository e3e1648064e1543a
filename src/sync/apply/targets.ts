import { isDeepStrictEqual } from 'node:util';
import type { ClientSet, RestMapping } from '../../k8s/index.ts';
import { apiVersionOf, groupKind } from '../../k8s/objects.ts';
import { formatProblem, InputError, type InputProblem } from '../../text/index.ts';
import type { Manifest, NamedObject } from '../manifests/manifest.ts';
import { looksLikeSecret } from '../manifests/validate.ts';
import { ownAnnotations } from './attribution.ts';
import { describeObjectId, identityOf, isCrd, kindDefinedBy, objectIdOf } from './identity.ts';
import { withoutRepeats } from './repeats.ts';
import type { ApplyRun } from './run.ts';
import { foldStringData } from './secrets.ts';
import type { ObjectId } from './types.ts';

/** An object as a set wants it. */
export interface Target extends ObjectId {
  /** Absent for a Secret whose values were not stored, or cannot be decrypted. */
  object?: NamedObject;
  /** The object's file and lines, if it comes from the input rather than the registry. */
  source?: Manifest;
}

/** What `kubectl get -o yaml` adds to a manifest. Applying these would fail, or pin the manifest to one moment. */
const SET_BY_SERVER = new Set([
  'creationTimestamp',
  'deletionGracePeriodSeconds',
  'deletionTimestamp',
  'generation',
  'managedFields',
  'namespace',
  'resourceVersion',
  'selfLink',
  'uid',
]);

function normalize(written: NamedObject, namespace: string | undefined): NamedObject {
  const { annotations: _all, ...rest } = written.metadata;
  const kept = ownAnnotations(written.metadata);
  const metadata = {
    ...Object.fromEntries(Object.entries(rest).filter(([field]) => !SET_BY_SERVER.has(field))),
    name: rest.name,
    ...(namespace && { namespace }),
    ...(kept.length > 0 && { annotations: Object.fromEntries(kept) }),
  };
  const object = { ...written, metadata };
  return looksLikeSecret(object) ? foldStringData(object) : object;
}

/** How the cluster serves each kind now, at its preferred version. */
export async function servedKinds(clients: ClientSet, signal?: AbortSignal): Promise<Map<string, RestMapping>> {
  clients.restMapper().reset();
  const mappings = (await clients.restMapper().all({ signal })).reverse();
  return new Map(mappings.map((each) => [groupKind({ apiVersion: apiVersionOf(each), kind: each.kind }), each]));
}

/** Gives each manifest its namespace and its stored form. An object that is given twice must be the same both times. */
export async function toTargets(run: ApplyRun, manifests: readonly Manifest[], namespace: string): Promise<Target[]> {
  const served = await servedKinds(run.clients, run.signal);
  const crds = manifests.map(({ object }) => object).filter(isCrd);
  const defined = new Map(crds.map((crd) => [kindDefinedBy(crd), (crd.spec as { scope?: string } | undefined)?.scope]));
  const targets = new Map<string, Required<Pick<Target, 'object' | 'source'>> & Target>();
  const problems: InputProblem[] = [];
  const warn = (problem: InputProblem): void => run.onProgress?.({ type: 'warning', message: formatProblem(problem) });
  for (const source of manifests) {
    const { apiVersion, kind, metadata } = source.object;
    const type = groupKind(source.object);
    const namespaced = served.get(type)?.namespaced ?? defined.get(type) !== 'Cluster';
    const id = objectIdOf({
      apiVersion,
      kind,
      name: metadata.name,
      namespace: namespaced ? metadata.namespace || namespace : '',
    });
    source.warnings.forEach(warn);
    const merged = withoutRepeats(source.object, (path) =>
      warn(source.problem(path, 'This item is repeated, and the last one counts.')),
    );
    const object = normalize(merged, id.namespace);
    const earlier = targets.get(identityOf(id));
    if (!earlier) targets.set(identityOf(id), { ...id, object, source });
    else if (!isDeepStrictEqual(earlier.object, object)) {
      const { file, line } = earlier.source.problem([], '');
      const message = `${describeObjectId(id)} is also defined, differently, at ${file}${line ? `:${line}` : ''}. Keep one.`;
      problems.push(source.problem(['metadata', 'name'], message));
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  return [...targets.values()];
}
