import * as z from 'zod';
import { AnnalsError } from '../../../errors/index.ts';
import { patternOf } from '../../../keys/collection.ts';
import type { Definition } from '../../../keys/index.ts';

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** A user's collection as stored, for programs that do not have its definition. */
export interface Descriptor {
  root: string;
  segments: string[];
  version: number;
  encrypted: boolean;
  schema: JsonSchema;
}

export function refusedDefinition(root: string, why: string): AnnalsError {
  return new AnnalsError('CONFLICT', `This definition of the collection ${root} is refused: ${why}.`);
}

export function describe({ root, segments, version, encrypted, schema }: Definition): Descriptor {
  z.toJSONSchema(schema, {
    io: 'output',
    unrepresentable: 'any',
    override: ({ zodSchema }) => {
      if (zodSchema._zod.def.type !== 'transform') return;
      throw new AnnalsError(
        'INVALID',
        `The schema of ${root} has a transform, so what it stores could not be read back. Use .overwrite(), or end it with .pipe().`,
      );
    },
  });
  return { root, segments: [...segments], version, encrypted, schema: jsonSchemaOf(schema) };
}

/** The JSON Schemas that {@link definitionFrom} made its validators from. */
const sources = new WeakMap<z.ZodType, JsonSchema>();

/** What a collection's schema takes, as JSON Schema. */
export function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  const override = ({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodTypes; jsonSchema: JsonSchema }): void => {
    if (zodSchema._zod.def.type === 'bigint') jsonSchema.format = 'int64';
  };
  return sources.get(schema) ?? z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', override });
}

/** A validator that is made from JSON Schema does not know bigints, so it is given this text in their place. */
export const LARGE_INTEGER = '\0integer';

/** The schema with each field of 64 bits spelt out as a number or {@link LARGE_INTEGER}. */
function withLargeIntegers(schema: JsonSchema): JsonSchema {
  const integer = { anyOf: [{ type: 'number', multipleOf: 1 }, { const: LARGE_INTEGER }] };
  const spell = (_: string, part: JsonSchema | null): unknown =>
    part?.format === 'int64' && !part.type ? integer : part;
  return JSON.parse(JSON.stringify(schema, spell)) as JsonSchema;
}

/** A definition that checks values against the stored JSON Schema, and has no upgrades to apply. */
export function definitionFrom({ schema, ...shape }: Descriptor): Definition {
  const validator = z.lazy(() => {
    try {
      return z.fromJSONSchema(withLargeIntegers(schema));
    } catch {
      // zod writes a few constructs that it cannot read back.
      return z.unknown();
    }
  });
  sources.set(validator, schema);
  return { ...shape, schema: validator, upgrades: {}, verbatim: true, described: true };
}

/** The first field to which two schemas give different types. Added, dropped and narrowed fields are no clash. */
function clash(ours: unknown, stored: unknown, at: string): string | undefined {
  if (typeof ours !== 'object' || typeof stored !== 'object' || !ours || !stored) return undefined;
  const [a, b] = [ours as JsonSchema, stored as JsonSchema];
  const [typeA, typeB] = [a.type, b.type].map((type) => (type === 'integer' ? 'number' : type));
  if (typeof typeA === 'string' && typeof typeB === 'string' && typeA !== typeB) {
    return `${at} is stored as ${typeB}, not ${typeA}`;
  }
  for (const [name, property] of Object.entries(a.properties ?? {})) {
    const found = clash(property, b.properties?.[name], `${at}.${name}`);
    if (found) return found;
  }
  return clash(a.items, b.items, `${at}[]`);
}

/** Refuses `ours` if it cannot share records with the stored descriptor of the same root. */
export function checkAgainst(ours: Descriptor, stored: Descriptor): void {
  const { root } = ours;
  if (ours.segments.join('/') !== stored.segments.join('/')) {
    throw refusedDefinition(root, `its stored keys are ${patternOf(stored)}. Use those segments, or another name`);
  }
  if (ours.encrypted !== stored.encrypted) {
    throw refusedDefinition(
      root,
      `it is stored with encrypted: ${stored.encrypted}. Say the same, or use another name`,
    );
  }
  const found = ours.version === stored.version ? clash(ours.schema, stored.schema, 'value') : undefined;
  if (found) throw refusedDefinition(root, `${found}. Raise its version and give an upgrade`);
}
