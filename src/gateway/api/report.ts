import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { mirrorSummary } from '../../insight/mirror.ts';
import type { RegistryStatus } from '../../store/index.ts';
import { printJson } from '../../text/index.ts';
import { operation } from './operation.ts';
import { json } from './responses.ts';

const HIDDEN_FAILURE = 'the reason takes the permission for secrets';

/** A consumer's or a controller's failure is the text of a user's own error, which may quote a secret value. */
function withoutFailureTexts(report: RegistryStatus): RegistryStatus {
  const texts = [
    ...report.consumers.flatMap(({ failure }) => failure?.message || []),
    ...report.controllers.flatMap(({ failures }) => failures[0]?.message || []),
  ].sort((a, b) => b.length - a.length);
  const hide = (text: string): string => texts.reduce((rest, each) => rest.replace(each, HIDDEN_FAILURE), text);
  return {
    ...report,
    consumers: report.consumers.map((consumer) =>
      consumer.failure ? { ...consumer, failure: { ...consumer.failure, message: HIDDEN_FAILURE } } : consumer,
    ),
    controllers: report.controllers.map((controller) => ({
      ...controller,
      failures: controller.failures.map((failure) => ({ ...failure, message: HIDDEN_FAILURE })),
    })),
    warnings: report.warnings.map(hide),
  };
}

/** `GET /v1/report` */
export const getReport = operation({
  id: 'report',
  method: 'GET',
  route: 'report',
  takes: 'nothing',
  summary: 'Report on etcd, the journal, the mirror and the consumers, to a caller who may read every path.',
  query: z.strictObject({}),
  returns: 'Report',
  async handle(call) {
    const { grant, cluster } = call;
    if (!grant.unlimited) {
      throw new AnnalsError('FORBIDDEN', `${grant.name} may not read every path, as the report takes. See /v1/status.`);
    }
    return cluster.answers.respond('report', String(grant.secrets), call, async (signal) => {
      const report = await cluster.registry.status({ signal });
      const { endpoints } = cluster.registry.internals;
      return Buffer.from(printJson({ ...(grant.secrets ? report : withoutFailureTexts(report)), endpoints }));
    });
  },
});

/** `GET /v1/mirror` */
export const getMirror = operation({
  id: 'mirror',
  method: 'GET',
  route: 'mirror',
  takes: 'nothing',
  summary: 'Say whether a mirror has run, and to a caller who may read every path, what it records.',
  query: z.strictObject({}),
  returns: 'Mirror',
  async handle({ grant, cluster, request }) {
    const summary = await mirrorSummary(cluster.registry, { signal: request.signal });
    return json(grant.unlimited ? summary : { hasRun: summary.hasRun });
  },
});
