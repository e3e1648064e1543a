import { AnnalsError, messageOf } from '../../../errors/index.ts';
import type { KubeObject, Stored } from '../../../k8s/index.ts';
import { COPIES, type CredentialRule, findCredentials, SHORTEST_RECOGNISED, WITHHELD } from '../../../kinds/index.ts';
import { copyJson } from '../../../text/index.ts';
import type { MirrorContentOptions } from '../types.ts';

/** A Secret's value may be a whole file, in which a shorter annotation could appear by chance. */
const SHORTEST_PART = 16;

export function isCoreSecret({ apiVersion, kind }: KubeObject): boolean {
  return kind === 'Secret' && apiVersion === 'v1';
}

/** Keeps a Secret's keys, but drops its values and every annotation that repeats all or part of a value. */
function withhold(secret: KubeObject): KubeObject {
  const data = Object.entries((secret.data ?? {}) as Record<string, string | null>);
  const spellings = data.flatMap(([, base64]) => {
    const plain = Buffer.from(base64 ?? '', 'base64')
      .toString()
      .trim();
    return plain.length < SHORTEST_RECOGNISED ? [] : [base64!, plain, JSON.stringify(plain).slice(1, -1)];
  });
  const repeats = (text: string): boolean =>
    spellings.some((value) => text.includes(value) || (text.length >= SHORTEST_PART && value.includes(text)));
  const annotations = Object.entries(secret.metadata.annotations ?? {});
  const harmless = annotations.filter(([name, text]) => !COPIES.test(name) && !repeats(text));
  return {
    ...secret,
    metadata: { ...secret.metadata, annotations: harmless.length > 0 ? Object.fromEntries(harmless) : undefined },
    data: data.length > 0 ? Object.fromEntries(data.map(([name]) => [name, WITHHELD])) : undefined,
  };
}

/** What is stored of an object, before credentials are concealed. A list and a watch give the same field order. */
export function contentOf(
  object: Stored,
  { secrets, transform }: MirrorContentOptions,
  rule: CredentialRule,
): KubeObject | undefined {
  const { apiVersion, kind, metadata: whole, ...body } = object;
  const { managedFields: _, ...metadata } = whole;
  const bare = { apiVersion, kind, metadata, ...body };
  const value = isCoreSecret(bare) && secrets !== 'encrypt' ? withhold(bare) : bare;
  if (!transform) return value;
  try {
    return transformed(value, transform);
  } catch (cause) {
    // The message is stored, and may quote any part of the object.
    const isSafe = findCredentials(value, rule).length === 0;
    const why = isSafe ? messageOf(cause) : 'its error is not shown, as it may quote a credential of this object.';
    throw new AnnalsError('INVALID', `The transform failed: ${why}`, { cause });
  }
}

function transformed(
  value: KubeObject,
  transform: (object: KubeObject) => KubeObject | undefined,
): KubeObject | undefined {
  const result = transform(copyJson(value));
  if (result === undefined) return undefined;
  if (typeof result !== 'object' || result === null || result instanceof Promise) {
    throw new TypeError('it must return an object or undefined, and cannot be async');
  }
  const { name, namespace, uid } = value.metadata;
  return copyJson({ ...result, metadata: { ...result.metadata, name, namespace, uid } });
}
