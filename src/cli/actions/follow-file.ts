import { readFileSync, statSync } from 'node:fs';
import { messageOf } from '../../errors/index.ts';
import type { Logger } from '../../store/index.ts';
import { readText } from '../../sync/manifests/text.ts';
import { decodeText } from '../../text/bytes.ts';

/** The file is looked at no more often than this, however many requests arrive. */
const LOOK_MS = 1000;

/**
 * Returns a function that gives what a file holds now. It gives the same value until the file's text changes. The file
 * is read by its path each time, since editors and Kubernetes replace a file and do not write to it. Once the first
 * reading has succeeded, a file that cannot be used leaves the last good value in force.
 */
export async function followFile<T>(
  path: string,
  parse: (text: string, name: string) => T,
  logger: Pick<Logger, 'info' | 'warn'>,
): Promise<() => T> {
  const { name, text: first } = await readText(path);
  let text = first;
  let value = parse(text, name);
  // A pipe, such as standard input, can be read only once.
  if (path === '-' || !statSync(path).isFile()) return () => value;
  let lookedAt = performance.now();
  let lastFault: string | undefined;
  return () => {
    if (performance.now() - lookedAt < LOOK_MS) return value;
    lookedAt = performance.now();
    try {
      const latest = decodeText(readFileSync(path), name);
      if (latest !== text) {
        [value, text] = [parse(latest, name), latest];
        logger.info({ file: name }, 'Read the changed file');
      }
      lastFault = undefined;
    } catch (error) {
      const fault = messageOf(error);
      if (fault !== lastFault)
        logger.warn({ file: name, error: fault }, 'The changed file cannot be used, so its old contents stay in force');
      lastFault = fault;
    }
    return value;
  };
}
