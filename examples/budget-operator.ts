// Each Deployment with the label example.com/protect gets a PodDisruptionBudget, which lets a third of its pods be
// evicted at once. It needs a mirror of your current context, and runs until Ctrl-C.
import { once } from 'node:events';
import { collection, connect, hasCode } from 'annals';
import { createClientSet, createOrPatch } from 'annals/k8s';

await using registry = await connect({ actor: 'budgets', logger: { ...console, debug() {} } });
using clients = await createClientSet({ fieldManager: 'budgets' });

await using controller = await registry.controller(
  'budgets',
  collection.deployment,
  async (entry, { key, signal }) => {
    const [namespace, , name] = collection.deployment.parse(key).segments;
    const budgets = clients.dynamic().resource('poddisruptionbudgets', namespace);
    // The Deployment was deleted, or has lost its label.
    if (!entry) {
      return budgets.delete(`${name}-budget`, { signal }).catch((error: unknown) => {
        if (!hasCode(error, 'NOT_FOUND')) throw error;
      });
    }

    const { replicas = 1, selector } = entry.value.spec ?? {};
    await createOrPatch(budgets, { name: `${name}-budget` }, (budget) => {
      budget.metadata.labels = { 'example.com/budget-of': name! };
      budget.spec = { selector, maxUnavailable: Math.ceil(replicas / 3) };
    });
  },
  {
    labels: 'example.com/protect',
    where: 'kind=Deployment',
    // If someone edits or deletes a budget, reconcile its Deployment.
    related: [
      {
        selection: collection.resource.filter('PodDisruptionBudget.policy'),
        labels: 'example.com/budget-of',
        affects: ({ value: { metadata } }) =>
          `deployment/${metadata?.namespace}/*/${metadata?.labels?.['example.com/budget-of']}`,
      },
    ],
  },
);

console.log(`Started ${controller.name}.`);
await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
