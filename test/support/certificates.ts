import { appendFile, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../../src/local/system/run.ts';

/**
 * Makes NAME.crt and NAME.key in `folder` for `root`, for `intermediate`, which the root signs, for `server` and
 * `client`, which the intermediate signs, and for the unrelated `stranger`. server.crt also holds the intermediate.
 */
export async function issueChain(folder: string) {
  const file = (name: string) => join(folder, name);
  const issue = (name: string, signer?: string, ...extensions: string[]) =>
    run('openssl', [
      ...`req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`.split(' '),
      '-keyout',
      file(`${name}.key`),
      '-out',
      file(`${name}.crt`),
      ...(signer ? ['-CA', file(`${signer}.crt`), '-CAkey', file(`${signer}.key`)] : []),
      ...extensions.flatMap((extension) => ['-addext', extension]),
    ]);
  await Promise.all([issue('root'), issue('stranger')]);
  await issue('intermediate', 'root');
  await issue('server', 'intermediate', 'subjectAltName=IP:127.0.0.1,DNS:annals.test');
  await issue('client', 'intermediate');
  await appendFile(file('server.crt'), await readFile(file('intermediate.crt')));
}
