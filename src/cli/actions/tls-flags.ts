import type { ListenOptions } from '../../gateway/index.ts';
import { readText } from '../../sync/manifests/text.ts';
import { usageError } from '../exit.ts';

/** Reads the files that `--tls-cert` and `--tls-key` name. */
export async function tlsOf({ tlsCert, tlsKey }: { tlsCert?: string; tlsKey?: string }): Promise<ListenOptions['tls']> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) throw usageError('Give both --tls-cert and --tls-key.');
  return { cert: (await readText(tlsCert)).text, key: (await readText(tlsKey)).text };
}
