import { hasCode } from '../../errors/index.ts';
import type { Key } from '../../keys/index.ts';
import { checkIntended } from '../../query/index.ts';
import type { DeleteOptions, Registry } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { checkConditions } from '../records/hints.ts';
import { givenQuery, type SelectionFlags } from '../records/subject.ts';
import { printData } from '../terminal/formats.ts';
import { note, print } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, safe } from '../terminal/text.ts';

/** The collections whose records have other records under them. */
const PARENTS = new Set(['namespace', 'service', 'deployment']);

type DeleteFlags = SelectionFlags & Pick<DeleteOptions, 'rev' | 'force' | 'reason'> & { recursive?: boolean };

export async function remove(cli: Invocation, options: DeleteFlags, path: string): Promise<void> {
  checkIntended(path, givenQuery(options));
  const registry = await cli.connect();
  const key = await registry.key(path).catch(async (error: unknown) => {
    if (!hasCode(error, 'INVALID')) throw error;
    // If the path is not a valid selection either, this call throws the error that says why.
    await registry.staleness(path);
    if (options.recursive) return undefined;
    throw usageError(`${error.message}\nTo delete every record under ${path}, add --recursive.`);
  });
  const conditional = options.selector !== undefined || options.where !== undefined;
  if (conditional && !options.recursive) throw usageError('-l and --where choose among records. Add --recursive.');
  await cli.nameTarget(registry);
  await (key && !conditional ? removeOne(cli, registry, key, options) : removeAll(cli, registry, path, options));
}

async function removeOne(cli: Invocation, registry: Registry, key: Key, options: DeleteFlags): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const { rev, force, reason } = options;
  const cascade = options.recursive && PARENTS.has(key.definition.root);
  using _progress = new Progress(cascade ? `Deleting ${key.path} and all under it` : '');
  const deletion = await registry.delete(key, { rev, force, cascade, reason, signal: cli.signal });
  if (!deletion) note(`${key.path} does not exist.`);
  else if (format === 'name') print(safe(deletion.key));
  else if (format !== 'table') await printData(format, deletion);
  else print(`${safe(deletion.key)} deleted at revision ${deletion.rev}${cascade ? ', after all under it' : ''}`);
}

async function removeAll(cli: Invocation, registry: Registry, path: string, options: DeleteFlags): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { rev, reason } = options;
  if (rev !== undefined)
    throw usageError('--rev is a condition on one record. Give its full path, without -l or --where.');
  const explainEmptiness = checkConditions(options.where);
  using progress = new Progress('Deleting');
  const onProgress = ({ done }: { done: number }): void => progress.update(`Deleted ${count(done, 'record')}`);
  const deleted = await registry.deleteAll(path, { ...givenQuery(options), reason, onProgress, signal: cli.signal });
  if (deleted === 0) explainEmptiness();
  if (format === 'table') print(`${count(deleted, 'record')} deleted`);
  else await printData(format, { deleted });
}
