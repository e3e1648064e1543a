// Compiled by ../types.test.ts, and never run. The compiler reports an expected error that does not occur.
import { any, collection, defineCollection, filter, key, type Kind, type Pod, type Registry } from 'annals';
import { expectTypeOf } from 'vitest';
import * as z from 'zod';

declare const registry: Registry;

const flags = defineCollection('flag', {
  segments: ['namespace', 'name'],
  schema: z.object({ on: z.boolean(), share: z.number().default(1) }),
});

flags.key('shop', 'cart');
flags.filter(any, 'cart');
collection.manifest.pod('node').key('name');
// @ts-expect-error too few segments
flags.key('shop');
// @ts-expect-error too many segments
flags.key('shop', 'cart', 'more');
// @ts-expect-error too many segments
flags.filter('shop', 'cart', 'more');
// @ts-expect-error a key has no wildcard
flags.key(any, 'cart');
// @ts-expect-error a segment is a string
flags.key('shop', 1);
// @ts-expect-error too few segments
key.pod('shop', 'web', 'web-1');
// @ts-expect-error too few segments
filter.pod.byService('shop');
// @ts-expect-error the node is already bound
collection.manifest.pod('node').key('node', 'name');
// @ts-expect-error a collection needs a segment
defineCollection('none', { segments: [], schema: z.unknown() });

const cart = flags.key('shop', 'cart');
await registry.put(cart, { on: true });
await registry.put(collection.test.key('a'), ['any', { json: 1 }]);
// @ts-expect-error a field of the wrong type
await registry.put(cart, { on: 'yes' });
// @ts-expect-error a missing field
await registry.create(cart, {});
// @ts-expect-error a value of the wrong type
await registry.update(cart, (flag) => flag.on);
// @ts-expect-error a value of the wrong type
await registry.transaction((tx) => tx.put(cart, 1));
// @ts-expect-error a built-in field of the wrong type
await registry.put(key.pod('a', 'b', 'c', 'd'), { metadata: { name: 'd' }, status: { phase: 1 } });
// @ts-expect-error a filter names no one record
await registry.get(flags.filter('shop'));

expectTypeOf((await registry.get(cart))?.value).toEqualTypeOf<{ on: boolean; share: number } | undefined>();
expectTypeOf((await registry.get('flag/shop/cart'))?.value).toBeUnknown();
expectTypeOf((await registry.list(filter.pod.byService('shop', 'web'))).items[0]!.value).toEqualTypeOf<Pod>();
expectTypeOf<NonNullable<Pod['status']>['phase']>().toEqualTypeOf<string | undefined>();
expectTypeOf<'pod' | 'test'>().toExtend<Kind>();
expectTypeOf<'pods'>().not.toExtend<Kind>();

const narrowed = collection.test.withSchema(z.number()).key('a');
expectTypeOf((await registry.get(narrowed))?.value).toEqualTypeOf<number | undefined>();
// @ts-expect-error the narrowed schema applies
await registry.put(narrowed, 'one');

for await (const event of registry.watch(flags)) {
  expectTypeOf(event.type).toEqualTypeOf<'create' | 'update' | 'delete' | 'invalid' | 'gap'>();
  if (event.type === 'update') expectTypeOf(event.value.on).toBeBoolean();
}
for await (const event of registry.watch(flags, { initial: true })) {
  expectTypeOf<'synced' | 'reset'>().toExtend<typeof event.type>();
}
