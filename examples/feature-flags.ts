// Feature flags with a gradual rollout and an audit trail. Set ANNALS_ENDPOINTS, then:
//   feature-flags.ts follow FLAG              prints who has the flag, whenever that changes
//   feature-flags.ts set FLAG PERCENT REASON
//   feature-flags.ts audit FLAG
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, defineCollection, isChange, type View } from 'annals';
import { z } from 'zod';

const schema = z.object({ percent: z.number().min(0).max(100) });
const flags = defineCollection('flag', {
  segments: ['name'],
  schema,
  // Version 1 was a plain switch. Its records, and their history, read as version 2.
  version: 2,
  upgrades: { 2: (old: { on: boolean }) => ({ percent: old.on ? 100 : 0 }) },
});

/** Synchronous, so it can be asked on every request. Raising the percentage never takes a flag from anyone. */
function isOn(view: View<z.output<typeof schema>>, flag: string, user: string): boolean {
  const bucket = createHash('sha256').update(`${flag}/${user}`).digest().readUInt32BE() % 100;
  return bucket < (view.get(flags.key(flag))?.value.percent ?? 0);
}

const [command, flag, percent, reason] = process.argv.slice(2);
await using registry = await connect();

if (command === 'set' && flag && percent) {
  const { rev } = await registry.put(flags.key(flag), { percent: Number(percent) }, { reason });
  console.log(`${flag} is at ${percent}% from revision ${rev}`);
} else if (command === 'audit' && flag) {
  for await (const event of registry.history(flags.key(flag))) {
    if (!isChange(event)) continue;
    const change = `${event.previous?.percent ?? 0}% to ${event.value?.percent ?? 0}%`;
    console.log(`${event.time} ${event.actor}: ${change} (${event.reason ?? 'no reason given'})`);
  }
} else if (command === 'follow' && flag) {
  using view = await registry.view(flags);
  const users = Array.from({ length: 1000 }, (_, id) => `user-${id}`);
  const report = (): void =>
    console.log(`${flag} is on for ${users.filter((user) => isOn(view, flag, user)).length} of 1000`);
  const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  report();
  view.changes$.subscribe(report);
  await stopped;
} else {
  console.error('Usage: feature-flags.ts follow FLAG | set FLAG PERCENT [REASON] | audit FLAG');
  process.exitCode = 2;
}
