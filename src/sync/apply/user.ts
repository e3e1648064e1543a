import { textAt } from '../../kinds/index.ts';
import type { ClusterRun } from './run.ts';

/** The name under which the cluster knows this client. Undefined if it does not tell, as before Kubernetes 1.28. */
export async function whoAmI({ clients, signal }: ClusterRun): Promise<string | undefined> {
  const apiVersion = 'authentication.k8s.io/v1';
  const request = {
    method: 'POST',
    path: `/apis/${apiVersion}/selfsubjectreviews`,
    body: { apiVersion, kind: 'SelfSubjectReview' },
    signal,
  };
  const answer = await clients
    .httpClient()
    .request(request)
    .catch(() => undefined);
  return textAt(answer?.body, 'status.userInfo.username') || undefined;
}
