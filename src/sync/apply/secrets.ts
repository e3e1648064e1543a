import type { NamedObject } from '../manifests/manifest.ts';
import type { FieldChange } from './types.ts';

/** Why a stored Secret is neither applied, compared nor pruned. */
export const LEFT_ALONE = 'left alone: its values were not stored, or the keyring cannot decrypt them';

/** Moves `stringData` into `data`. The server tracks no owner for such keys, so it would never remove one. */
export function foldStringData({ stringData, ...secret }: NamedObject): NamedObject {
  if (!stringData) return secret;
  const encoded = Object.entries(stringData as Record<string, string | null>).map(([name, text]) => [
    name,
    Buffer.from(text ?? '').toString('base64'),
  ]);
  return { ...secret, data: { ...(secret.data as object | undefined), ...Object.fromEntries(encoded) } };
}

/** A Secret as it is stored without a keyring. Annotations are dropped too, as other tools repeat values there. */
export function withoutValues({
  apiVersion,
  kind,
  type,
  metadata: { name, namespace, labels },
}: NamedObject): NamedObject {
  const metadata = { name, ...(namespace && { namespace }), ...(labels && { labels }) };
  return { apiVersion, kind, metadata, ...(type !== undefined && { type }) };
}

/** Hides the values in a change to a Secret. Annotations are hidden too, as controllers repeat values there. */
export function masked(change: FieldChange): FieldChange {
  if (!/^(data|metadata\.annotations)\b/.test(change.field)) return change;
  const { field, before, after } = change;
  return {
    field,
    ...(before !== undefined && { before: '(withheld)' }),
    ...(after !== undefined && { after: '(withheld)' }),
  };
}
