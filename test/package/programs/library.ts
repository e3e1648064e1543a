import { connect, defineCollection, type Entry, filter, hasCode, type Pod } from 'annals';
import { firstValueFrom } from 'rxjs';
import * as z from 'zod';

const flags = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });
await using registry = await connect();

const { cursor } = await registry.list(flags);
await registry.put(flags.key('new-cart'), { on: true });
const event = await firstValueFrom(registry.watch(flags, { after: cursor }));
if (event.type === 'create') console.log(event.key, event.value.on); // => flag/new-cart true

// @ts-expect-error The schema types the value.
const refusal: unknown = await registry.put(flags.key('new-cart'), { on: 1 }).catch((error: unknown) => error);
console.log(hasCode(refusal, 'INVALID')); // => true

const pods: Entry<Pod>[] = (await registry.list(filter.pod.byService('shop', 'web'))).items;
console.log(pods[0]?.value.metadata?.namespace); // => shop
