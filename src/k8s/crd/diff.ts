import { AnnalsError } from '../../errors/index.ts';
import { copyJson, type Fields, isFields } from '../../text/index.ts';
import { changedKeys, describeEdit, diffSchema, type Finding, missingFrom, unclassified } from './schema-diff.ts';
import type { CrdChange, CrdVersion, CustomResourceDefinition } from './types.ts';

type Spec = CustomResourceDefinition['spec'];

function problemWith(value: unknown): string | undefined {
  if (!isFields(value) || value.kind !== 'CustomResourceDefinition') return 'its kind is something else';
  if (value.apiVersion !== 'apiextensions.k8s.io/v1') return 'its apiVersion must be apiextensions.k8s.io/v1';
  const { metadata, spec } = value as Partial<CustomResourceDefinition>;
  if (!metadata?.name) return 'it has no metadata.name';
  if (typeof spec?.names?.kind !== 'string' || !spec.names.plural) return 'spec.names needs a kind and a plural';
  if (!Array.isArray(spec.versions) || spec.versions.length === 0) return 'it has no spec.versions';
  const bare = spec.versions.findIndex((version) => !version?.name || !isFields(version.schema?.openAPIV3Schema));
  return bare < 0 ? undefined : `spec.versions[${bare}] needs a name and a schema.openAPIV3Schema`;
}

/** Checks that parsed input has the outline of a CRD; otherwise it is `INVALID`. */
export function assertCRD(value: unknown): asserts value is CustomResourceDefinition {
  const problem = problemWith(value);
  if (problem) throw new AnnalsError('INVALID', `This is not a usable CustomResourceDefinition: ${problem}.`);
}

/** The spec with the defaults that the server fills in, so that a file and the cluster's copy of it compare equal. */
export function withDefaults(original: Spec): Spec {
  const spec = copyJson(original);
  spec.names.singular ||= spec.names.kind.toLowerCase();
  spec.names.listKind ||= `${spec.names.kind}List`;
  spec.conversion ??= { strategy: 'None' };
  const service = spec.conversion.webhook?.clientConfig?.service;
  if (service) service.port ??= 443;
  return spec;
}

function* diffVersion(before: CrdVersion, after: CrdVersion): Generator<CrdChange> {
  const at = (field: string, finding: Finding): CrdChange => ({
    path: `spec.versions[${after.name}].${field}`,
    ...finding,
  });
  for (const key of changedKeys(before, after) as (keyof CrdVersion)[]) {
    if (key === 'schema') {
      const changes = diffSchema(before.schema?.openAPIV3Schema ?? {}, after.schema?.openAPIV3Schema ?? {});
      for (const { keyword: _, ...change } of changes) yield change;
    } else if (key === 'served') {
      yield at(key, { breaking: !after.served, reason: after.served ? 'served again' : 'no longer served' });
    } else if (key === 'subresources') {
      const [from, to]: Fields[] = [before.subresources ?? {}, after.subresources ?? {}];
      for (const name of changedKeys(from ?? {}, to ?? {})) {
        // With a status subresource, the server ignores the status in clients' ordinary writes.
        const breaking = name !== 'scale' || from?.scale !== undefined;
        const verb = from?.[name] ? (to?.[name] ? 'changed' : 'removed') : 'added';
        yield at(`${key}.${name}`, { breaking, reason: `${name} subresource ${verb}` });
      }
    } else if (key === 'selectableFields') {
      const breaking = missingFrom(after[key] ?? [], before[key] ?? []).length > 0;
      yield at(key, { breaking, reason: describeEdit(key, before[key], after[key]) });
    } else if (['storage', 'deprecated', 'deprecationWarning', 'additionalPrinterColumns'].includes(key)) {
      yield at(key, { breaking: false, reason: describeEdit(key, before[key], after[key]) });
    } else yield at(key, unclassified(key, before[key], after[key]));
  }
}

/** The versions in which the cluster may hold objects. */
export function storedVersions({ spec, status }: CustomResourceDefinition): string[] {
  return [...(status?.storedVersions ?? []), ...spec.versions.filter(({ storage }) => storage).map(({ name }) => name)];
}

function* diffVersions(before: CustomResourceDefinition, after: Spec): Generator<CrdChange> {
  for (const old of before.spec.versions) {
    const { name: version, served } = old;
    const next = after.versions.find(({ name }) => name === version);
    if (next) {
      for (const change of diffVersion(copyJson(old), next)) yield { version, ...change };
      continue;
    }
    const stored = storedVersions(before).includes(version);
    const state = stored ? 'while objects may be stored in it' : served ? 'while still served' : 'after it was retired';
    yield {
      version,
      path: `spec.versions[${version}]`,
      breaking: stored || served,
      reason: `version removed ${state}`,
    };
  }
  for (const { name: version } of after.versions) {
    if (before.spec.versions.some(({ name }) => name === version)) continue;
    yield { version, path: `spec.versions[${version}]`, breaking: false, reason: 'version added' };
  }
}

function diffConversion(before: Spec['conversion'], after: Spec['conversion']): Finding {
  const [from, to] = [before, after].map((conversion) => {
    const copy = copyJson(conversion ?? { strategy: 'None' });
    delete copy.webhook?.clientConfig?.caBundle;
    return copy;
  });
  if (changedKeys(from ?? {}, to ?? {}).length > 0) return unclassified('conversion', from, to);
  return { breaking: false, reason: "the conversion webhook's caBundle changed" };
}

function* diffMap(
  path: string,
  before: object | undefined,
  after: object | undefined,
  breaks: (key: string) => boolean,
): Generator<CrdChange> {
  const [from, to] = [{ ...before } as Fields, { ...after } as Fields];
  // A label's value may be empty, which is not the same as no label.
  const keys = path.startsWith('metadata')
    ? Object.keys({ ...from, ...to }).filter((key) => from[key] !== to[key])
    : changedKeys(from, to);
  for (const key of keys) {
    yield { path: `${path}.${key}`, breaking: breaks(key), reason: describeEdit(key, from[key], to[key]) };
  }
}

/** Every difference between two CRDs, in every version, each classed as breaking or not. It needs no cluster. */
export function diffCRD(before: CustomResourceDefinition, after: CustomResourceDefinition): CrdChange[] {
  assertCRD(before);
  assertCRD(after);
  const [from, to] = [withDefaults(before.spec), withDefaults(after.spec)];
  const changes = [
    ...diffMap('metadata', { name: before.metadata.name }, { name: after.metadata.name }, () => true),
    ...diffMap('metadata.labels', before.metadata.labels, after.metadata.labels, () => false),
    ...diffMap('metadata.annotations', before.metadata.annotations, after.metadata.annotations, () => false),
    ...diffMap('spec.names', from.names, to.names, (name) => name !== 'shortNames' && name !== 'categories'),
  ];
  for (const key of changedKeys(from, to) as (keyof Spec)[]) {
    const path = `spec.${key}`;
    if (key === 'versions') changes.push(...diffVersions(before, to));
    else if (key === 'conversion') changes.push({ path, ...diffConversion(from[key], to[key]) });
    else if (key !== 'names') changes.push({ path, breaking: true, reason: describeEdit(key, from[key], to[key]) });
  }
  return changes;
}
