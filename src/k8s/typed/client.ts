import type { z } from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import type { DynamicClient, ResourceClient } from '../dynamic/client.ts';
import type { ListWatchEvent, ListWatchOptions } from '../dynamic/list-watch.ts';
import type { DeleteOptions, ListOptions, WriteOptions } from '../dynamic/options.ts';
import { patch, type Transform, tryUpdate, updateStatus } from '../helpers/update.ts';
import type { CallOptions } from '../http/client.ts';
import type { Stored } from '../objects.ts';
import { type CustomCollection, CustomModel, type KindSchemas, type ObjectOf } from './model.ts';

/**
 * A typed client for one custom kind. Writes are checked with zod first, refinements included, and then sent as they
 * are, so that fields which only a newer schema knows survive.
 */
export class CustomResourceClient<Spec extends z.ZodType, Status extends z.ZodType> extends CustomModel<Spec, Status> {
  /** The same objects through the dynamic client, for the helpers that take one. */
  readonly resource: ResourceClient<ObjectOf<Spec, Status>>;

  /** @internal */
  constructor(shape: KindSchemas<Spec, Status>, dynamic: DynamicClient, namespace: string | undefined) {
    super(shape);
    this.resource = dynamic.resource(shape.mapping, namespace);
  }

  /** Rejects with `ALREADY_EXISTS` if the name is taken. With a status subresource, the server ignores `status`. */
  async create(object: ObjectOf<Spec, Status>, options?: WriteOptions): Promise<Stored<ObjectOf<Spec, Status>>> {
    return this.resource.create(this.#checked(object), options);
  }

  /** Rejects with `NOT_FOUND` if the object is absent. */
  get(name: string, options?: CallOptions): Promise<Stored<ObjectOf<Spec, Status>>> {
    return this.resource.get(name, options);
  }

  /** Every selected object. */
  async list(options?: ListOptions): Promise<CustomCollection<Stored<ObjectOf<Spec, Status>>>> {
    const { items, resourceVersion } = await this.resource.list(options);
    return { ...this.newCollection(), metadata: { resourceVersion }, items };
  }

  /** The current objects and then their changes, with the markers of `listWatch`. */
  watch(options?: ListWatchOptions): AsyncGenerator<ListWatchEvent<ObjectOf<Spec, Status>>> {
    return this.resource.listWatch(options);
  }

  /** Replaces an object that was read earlier. Rejects with `CONFLICT` if it has changed since, or `NOT_FOUND`. */
  async update(object: ObjectOf<Spec, Status>, options?: WriteOptions): Promise<Stored<ObjectOf<Spec, Status>>> {
    const { name = '', resourceVersion } = this.#checked(object).metadata;
    if (resourceVersion) return this.resource.replace(object, options);
    await this.resource.at(object).get(name, options);
    throw new AnnalsError('INVALID', `Cannot update ${name} without its resourceVersion. Get it first, or use modify.`);
  }

  /** Gets, transforms and replaces an object, and starts again after each conflict. */
  modify(
    name: string,
    transform: Transform<ObjectOf<Spec, Status>>,
    options?: WriteOptions,
  ): Promise<Stored<ObjectOf<Spec, Status>>> {
    return tryUpdate(this.resource, { name }, async (copy) => this.#checked((await transform(copy)) ?? copy), options);
  }

  /** Sets the status to what `next` returns. After a conflict, `next` is called again with the latest version. */
  async updateStatus(
    object: ObjectOf<Spec, Status>,
    next: (current: ObjectOf<Spec, Status>) => z.input<Status>,
    options?: WriteOptions,
  ): Promise<Stored<ObjectOf<Spec, Status>>> {
    const transform = (copy: ObjectOf<Spec, Status>): void => {
      const status = next(copy);
      this.parse('status', status, copy.metadata);
      copy.status = status as z.output<Status>;
    };
    const known = this.ofThisKind(object);
    if (this.shape.mapping.subresources?.includes('status'))
      return updateStatus(this.resource, known, transform, options);
    return (await patch(this.resource, known, transform, options)).object;
  }

  /** Rejects with `NOT_FOUND` if the object is absent. */
  delete(name: string, options?: DeleteOptions): Promise<void> {
    return this.resource.delete(name, options);
  }

  #checked(object: ObjectOf<Spec, Status>): ObjectOf<Spec, Status> {
    this.parse('spec', this.ofThisKind(object).spec, object.metadata);
    if (object.status !== undefined) this.parse('status', object.status, object.metadata);
    return object;
  }
}
