import { resolve } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { LOCAL_CONTEXT } from '../../local/cluster/credentials.ts';
import { findLocalKubeconfig, stageIncident, VICTIM } from '../../local/dev/incident.ts';
import type { Invocation } from '../invocation.ts';
import { note, print } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { safe } from '../terminal/text.ts';

export async function demo(cli: Invocation): Promise<void> {
  const kubeconfig = await findLocalKubeconfig();
  const { context = LOCAL_CONTEXT, kubeconfig: named = kubeconfig } = cli.globals;
  if (context !== LOCAL_CONTEXT || resolve(named) !== kubeconfig) {
    throw new AnnalsError(
      'REFUSED',
      'demo breaks things, so it runs only in the local cluster. Leave out --kubeconfig and --context.',
    );
  }
  await stageIncident(kubeconfig, { onStep: note, signal: cli.signal });

  // Without a context, a command would ask the `annals dev` that started last.
  const isAmbiguous = ((await cli.runningDev())?.context ?? LOCAL_CONTEXT) !== LOCAL_CONTEXT;
  const ask = `${cli.command} why deploy/${VICTIM.name} -n ${VICTIM.namespace}${isAmbiguous ? ` --context ${LOCAL_CONTEXT}` : ''}`;
  print(
    `\n${paint('bold', `The sample shop's ${VICTIM.name} are failing, and you are on call.`)} Ask:\n\n  ${safe(ask)}`,
  );
}
