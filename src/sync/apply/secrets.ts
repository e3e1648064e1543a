import type { NamedObject } from '../manifests/manifest.ts';
import type { FieldChange } from './types.ts';

/** Where client-side apply repeats a whole manifest, a Secret's values included. */
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Why a stored Secret is neither applied, compared nor pruned. */
export const LEFT_ALONE = 'left alone: its values were not stored, or the keyring cannot decrypt them';

/** The server tracks no owner for what `stringData` puts into `data`, so a key dropped from it would stay for ever. */
export function foldStringData({ stringData, ...secret }: NamedObject): NamedObject {
  if (!stringData) return secret;
  const encoded = Object.entries(stringData as Record<string, string | null>).map(([name, text]) => [
    name,
    Buffer.from(text ?? '').toString('base64'),
  ]);
  return { ...secret, data: { ...(secret.data as object | undefined), ...Object.fromEntries(encoded) } };
}

/** A Secret as it is stored when there is no key to encrypt it with. Other tools repeat values in annotations. */
export function withoutValues({
  apiVersion,
  kind,
  type,
  metadata: { name, namespace, labels },
}: NamedObject): NamedObject {
  const metadata = { name, ...(namespace && { namespace }), ...(labels && { labels }) };
  return { apiVersion, kind, metadata, ...(type !== undefined && { type }) };
}

/** A change to a Secret, as it may be shown. Controllers repeat values in annotations too. */
export function masked(change: FieldChange): FieldChange {
  if (!/^(data|metadata\.annotations)\b/.test(change.field)) return change;
  const { field, before, after } = change;
  return {
    field,
    ...(before !== undefined && { before: '(withheld)' }),
    ...(after !== undefined && { after: '(withheld)' }),
  };
}
