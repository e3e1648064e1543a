import { AnnalsError } from '../../errors/index.ts';
import type { DynamicClient, ResourceClient } from '../dynamic/client.ts';
import { diffSchema } from './schema-diff.ts';
import { type CrdChange, type CustomResourceDefinition, describeChange } from './types.ts';
import { findProblems } from './validate.ts';

const MAX_NAMED = 100;

/** A stored object that the new schema would reject, or drop fields from. */
export interface RejectedObject {
  name: string;
  namespace?: string;
  version: string;
  problems: string[];
}

/** What a check of the stored objects found. */
export interface StoredObjectsCheck {
  /** The first hundred objects that do not fit. */
  rejected: RejectedObject[];
  rejectedCount: number;
  /** Why the check is incomplete, if it is. */
  caveats: string[];
}

function describeRejected({ namespace, name, version, problems }: RejectedObject): string {
  return `${namespace ? `${namespace}/` : ''}${name} (${version}): ${problems.join('; ')}`;
}

/** An update of a CRD was refused, and nothing was written. */
export class BreakingChangeError extends AnnalsError {
  /** Every breaking change. */
  readonly changes: CrdChange[];
  /** The first hundred stored objects that the new schema would reject, or drop fields from. */
  readonly rejected: RejectedObject[];
  readonly rejectedCount: number;

  /** @internal */
  constructor(name: string, changes: CrdChange[], { rejected, rejectedCount, caveats }: StoredObjectsCheck) {
    const lines = [
      `The update of ${name} has breaking changes, so it was not made:`,
      ...changes.map((change) => `  ${describeChange(change)}`),
      ...(rejected.length > 0 ? ['Stored objects that do not fit the new schema:'] : []),
      ...rejected.map((object) => `  ${describeRejected(object)}`),
      ...(rejectedCount > rejected.length ? [`  and ${rejectedCount - rejected.length} more`] : []),
      ...caveats,
      'Put the changes in a new version, or pass --allow-breaking (allowBreakingChanges in the library).',
    ];
    super('REFUSED', lines.join('\n'));
    this.changes = changes;
    this.rejected = rejected;
    this.rejectedCount = rejectedCount;
  }
}

/** The objects of a CRD at one version, in all namespaces. */
export function instancesOf(
  dynamic: DynamicClient,
  { spec }: CustomResourceDefinition,
  version: string,
): ResourceClient {
  const { kind, plural: resource } = spec.names;
  return dynamic.resource({ group: spec.group, version, kind, resource, namespaced: spec.scope === 'Namespaced' });
}

/** Reads the stored objects at each version that has a breaking change, and checks them against its new schema. */
export async function checkStoredObjects(
  dynamic: DynamicClient,
  update: { live: CustomResourceDefinition; wanted: CustomResourceDefinition; breaking: CrdChange[] },
  signal: AbortSignal,
): Promise<StoredObjectsCheck> {
  const found: StoredObjectsCheck = { rejected: [], rejectedCount: 0, caveats: [] };
  const named = new Set<string>();
  let addsRules = false;
  for (const { name: version, served, schema: old } of update.live.spec.versions) {
    const schema = update.wanted.spec.versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema;
    const changes = schema ? [...diffSchema(old?.openAPIV3Schema ?? {}, schema)] : [];
    addsRules ||= changes.some(({ breaking, keyword }) => breaking && keyword === 'x-kubernetes-validations');
    if (!served || !schema || !update.breaking.some((change) => change.version === version)) continue;
    try {
      for await (const { items } of instancesOf(dynamic, update.live, version).pages({ signal })) {
        for (const object of items) {
          const { name, namespace, uid } = object.metadata;
          const problems = named.has(uid) ? [] : [...findProblems(object, schema)];
          if (problems.length === 0) continue;
          found.rejectedCount = named.add(uid).size;
          if (named.size <= MAX_NAMED) found.rejected.push({ name, namespace, version, problems });
        }
      }
    } catch (error) {
      if (!(error instanceof AnnalsError)) throw error;
      found.caveats.push(`The stored ${version} objects could not all be checked: ${error.message}`);
    }
  }
  if (addsRules) found.caveats.push('Stored objects were not checked against validation rules in CEL.');
  return found;
}
