import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { print } from '../terminal/output.ts';
import { safe } from '../terminal/text.ts';

export async function forget(cli: Invocation, _options: object, name: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  await registry.removeConsumer(name, { signal: cli.signal });
  if (format === 'table') print(`Forgot ${safe(name)}. If it runs again, it starts as a new one.`);
  else await printData(format, { name });
}
