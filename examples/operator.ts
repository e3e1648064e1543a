// A small operator: each Greeting gets a ConfigMap with its text. It runs against your current context until Ctrl-C.
import { createClientSet, createOrPatch, defineCustomResource, ownerReferenceTo } from 'annals/k8s';
import { z } from 'zod';

const Greeting = defineCustomResource({
  group: 'example.com',
  kind: 'Greeting',
  names: { plural: 'greetings' },
  spec: z.object({ to: z.string().min(1), word: z.enum(['Hello', 'Welcome']).default('Hello') }),
  status: z.object({
    observedGeneration: z.int().optional(),
    conditions: z.array(z.object({ type: z.string(), status: z.string() })),
  }),
});

const stop = new AbortController();
process.once('SIGINT', () => stop.abort()).once('SIGTERM', () => stop.abort());

const clients = await createClientSet({ fieldManager: 'greeter', signal: stop.signal });
const greetings = await Greeting.install(clients, { namespace: '*' });

async function reconcile(greeting: ReturnType<typeof Greeting.newObject>): Promise<void> {
  const { name = '', namespace, generation } = greeting.metadata;
  await createOrPatch(clients.dynamic().resource('configmaps', namespace), { name: `greeting-${name}` }, (map) => {
    map.metadata.ownerReferences = [ownerReferenceTo(greeting, { controller: true })];
    map.data = { text: `${greeting.spec.word}, ${greeting.spec.to}!` };
  });
  await greetings.updateStatus(greeting, () => ({
    observedGeneration: generation,
    conditions: [{ type: 'Ready', status: 'True' }],
  }));
}

try {
  // Listing again each minute retries whatever failed, and mends ConfigMaps that someone has edited.
  for await (const event of greetings.watch({ relistInterval: 60_000 })) {
    if (event.type === 'listed') console.log('Watching Greetings.');
    if (event.type === 'interrupted') console.error(event.error.message);
    const changed = event.type === 'added' || event.type === 'modified' ? [event.object] : [];
    for (const greeting of event.type === 'page' ? event.items : changed) {
      await reconcile(greeting).catch((error: Error) => console.error(`${greeting.metadata.name}: ${error.message}`));
    }
  }
} catch (error) {
  if (!stop.signal.aborted) throw error;
}
