import { parseJson } from '../../text/index.ts';
import { parseAnswer } from '../http/body.ts';
import type { KubeObject, ManagedFieldsEntry } from '../objects.ts';

// A `managedFields` entry's `fieldsV1` is nothing but nested objects, with names such as `f:spec` and `.`. These field
// sets are nearly half of a list of pods, and few are ever looked at.

const OPENING = '"fieldsType":"FieldsV1","fieldsV1":';
const MEMBER = String.raw`"(?:[fkvi]:[^"\\]*(?:\\.[^"\\]*)*|\.)":\{`;
/** The entry's next field, as built-in and as custom kinds order them, or its end. */
const FOLLOWER = String.raw`,"(?:subresource|manager)"|\}(?:,\{|\])`;
const FIELD_SET = new RegExp(String.raw`${OPENING}(\{(?:${MEMBER}|\},?)*)(?=${FOLLOWER})`, 'g');

/** Parses a list as {@link parseAnswer} does, except that each object's field sets are read-only, and parsed when read. */
export function parseListLazily(text: string): unknown {
  const fieldSets: string[] = [];
  try {
    const numbered = text.replace(FIELD_SET, (_, fieldSet: string) => OPENING + fieldSets.push(fieldSet));
    const list = parseJson(numbered) as { items?: KubeObject[] };
    let found = 0;
    for (const { metadata } of list.items ?? []) {
      for (const entry of metadata.managedFields ?? []) {
        if ((entry.fieldsV1 as unknown) === found + 1) defer(entry, fieldSets[found++]!);
      }
    }
    if (found === fieldSets.length) return list;
  } catch {
    // The plain parse says what is wrong, if anything is.
  }
  // Something was cut from an object's own data, as when a custom resource embeds another object.
  return parseAnswer(text);
}

function defer(entry: ManagedFieldsEntry, fieldSet: string): void {
  Object.defineProperty(entry, 'fieldsV1', { get: () => parseAnswer(fieldSet) });
}
