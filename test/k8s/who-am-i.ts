import type { ClientSet } from 'annals/k8s';

/** The request that makes the API server say whom it takes the caller for. */
export const review = {
  path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
};

export async function userOf(clients: ClientSet): Promise<string> {
  const { body } = await clients.httpClient().request<any>({ method: 'POST', ...review });
  return body.status.userInfo.username;
}
