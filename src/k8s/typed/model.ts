import type { z } from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { parseWithIntegers } from '../../text/index.ts';
import type { RestMapping } from '../dynamic/discovery.ts';
import { apiVersionOf, describeObject, type KubeObjectBase, type ObjectMeta } from '../objects.ts';

/** An object of a custom kind. */
export interface CustomObject<Spec, Status> extends KubeObjectBase {
  spec: Spec;
  status?: Status;
}

/** An object's content, without the Kubernetes envelope. */
export interface CustomItem<Spec, Status> {
  name: string;
  spec: Spec;
  status?: Status;
}

/** A list of custom objects. */
export interface CustomCollection<T> {
  apiVersion: string;
  kind: string;
  metadata: { resourceVersion?: string };
  items: T[];
}

/** The object that a pair of schemas describes. */
export type ObjectOf<Spec extends z.ZodType, Status extends z.ZodType> = CustomObject<z.output<Spec>, z.output<Status>>;

/** The mapping and the schemas of one custom kind. */
export interface KindSchemas<Spec extends z.ZodType, Status extends z.ZodType> {
  mapping: RestMapping;
  listKind: string;
  spec: Spec;
  status: Status | undefined;
}

/** Builds and checks the objects of one custom kind. Nothing that it returns shares state with what it was given. */
export class CustomModel<Spec extends z.ZodType, Status extends z.ZodType> {
  /** @internal */
  protected readonly shape: KindSchemas<Spec, Status>;

  /** @internal */
  constructor(shape: KindSchemas<Spec, Status>) {
    this.shape = shape;
  }

  /** A checked object, with the schemas' defaults filled in. */
  newObject(metadata: string | ObjectMeta, spec: z.input<Spec>, status?: z.input<Status>): ObjectOf<Spec, Status> {
    const { mapping } = this.shape;
    const meta = typeof metadata === 'string' ? { name: metadata } : metadata;
    return structuredClone({
      apiVersion: apiVersionOf(mapping),
      kind: mapping.kind,
      metadata: meta,
      spec: this.parse('spec', spec, meta) as z.output<Spec>,
      ...(status !== undefined && { status: this.parse('status', status, meta) as z.output<Status> }),
    });
  }

  /** A list of these objects, which must be of this kind. */
  newCollection(items: Iterable<ObjectOf<Spec, Status>> = []): CustomCollection<ObjectOf<Spec, Status>> {
    const copies = Array.from(items, (object) => structuredClone(this.ofThisKind(object)));
    return { apiVersion: apiVersionOf(this.shape.mapping), kind: this.shape.listKind, metadata: {}, items: copies };
  }

  /** The object's name, spec and status. */
  toItem(object: ObjectOf<Spec, Status>): CustomItem<z.output<Spec>, z.output<Status>> {
    const { metadata, spec, status } = this.ofThisKind(object);
    return structuredClone({ name: metadata.name ?? '', spec, ...(status !== undefined && { status }) });
  }

  /** Builds the object for an item. With `base`, the result keeps that object's metadata, and so can replace it. */
  fromItem(item: CustomItem<z.input<Spec>, z.input<Status>>, base?: ObjectOf<Spec, Status>): ObjectOf<Spec, Status> {
    return this.newObject({ ...(base && this.ofThisKind(base).metadata), name: item.name }, item.spec, item.status);
  }

  /** @internal */
  protected ofThisKind<T extends KubeObjectBase>(object: T): T {
    const { mapping } = this.shape;
    if (object.kind === mapping.kind && object.apiVersion === apiVersionOf(mapping)) return object;
    const expected = `${apiVersionOf(mapping)} ${mapping.kind}`;
    throw new AnnalsError('INVALID', `Expected ${expected}, not ${object.apiVersion} ${object.kind}.`);
  }

  /** @internal */
  protected parse(part: 'spec' | 'status', value: unknown, metadata: ObjectMeta): unknown {
    const what = describeObject(this.shape.mapping.kind, metadata);
    const schema = this.shape[part];
    const result = schema && parseWithIntegers(schema, value);
    if (!result) throw new AnnalsError('INVALID', `${what} cannot have a status: its kind defines none.`);
    if (result.success) return result.data;
    const issues = result.error.issues.map(
      ({ path, message }) => `${[part, ...path.map(String)].join('.')}: ${message}`,
    );
    throw new AnnalsError('INVALID', `${what} is invalid. ${issues.join('; ')}`, { cause: result.error });
  }
}
