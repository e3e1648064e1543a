import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { after, childOf } from '../../async/index.ts';
import { AnnalsError, type Client, createClient, GatewayError, type Status } from '../../client/index.ts';
import { useStored, useTick } from '../state/browser.ts';
import { useQuery } from '../state/query.ts';
import { useRoute } from '../state/route.ts';
import { useSession } from '../state/session.ts';
import { PageHeader } from './header.tsx';
import { Failure, Loading } from './notice.tsx';
import { SignIn } from './sign-in.tsx';
import { Workspace } from './workspace.tsx';

const STATUS_INTERVAL_MS = 5000;
/** This is longer than the gateway waits for etcd. */
const STATUS_TIMEOUT_MS = 20_000;

/** Reads the status, and how far the gateway's clock is ahead of the browser's. */
async function readStatus(client: Client, signal: AbortSignal): Promise<{ status: Status; clockOffset: number }> {
  const request = childOf(signal);
  const cancel = after(STATUS_TIMEOUT_MS, () =>
    request.abort(new AnnalsError('TIMEOUT', 'The gateway does not answer.')),
  );
  try {
    const status = await client.status({ signal: request.signal });
    return { status, clockOffset: Date.parse(status.time) - Date.now() };
  } finally {
    cancel();
    request.abort();
  }
}

/** Connects to the gateway that served the page, and has the user sign in if it asks for that. */
export function App(): VNode {
  const [route, navigate] = useRoute();
  const baseUrl = new URL('.', location.href).href;
  const [token, setToken] = useStored('sessionStorage', `annals.token ${baseUrl}`);
  const session = useSession(baseUrl);
  // Secret values do not reach the page until the user asks for them. A new cluster or token hides them again.
  const [client, hidingClient] = useMemo(() => {
    const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
    const clientWith = (more = {}): Client =>
      createClient({ baseUrl, cluster: route.cluster, headers: { ...headers, ...more } });
    return [clientWith(), clientWith({ 'annals-secrets': 'hide' })] as const;
  }, [route.cluster, token, session.signOuts]);
  const [revealing, setRevealing] = useState<Client>();
  const { data, error } = useQuery((signal) => readStatus(client, signal), {
    subject: [client],
    refresh: [useTick(STATUS_INTERVAL_MS)],
  });

  const unauthorized = error instanceof GatewayError && error.status === 401;
  const lacksCluster = error instanceof GatewayError && error.field === 'cluster';
  const onSignOut = token !== undefined ? () => setToken(undefined) : session.signOut;
  const signOutFailure = session.failure && (
    <p class="banner" role="alert">
      You are still signed in. {session.failure.message}
    </p>
  );
  if (data && !unauthorized && !lacksCluster) {
    // A new key drops everything that was read under other permissions: history, past states and live records.
    const { cluster, caller } = data.status;
    const key = JSON.stringify([cluster, caller.mark]);
    const secrets = { shown: revealing === client, show: (shown: boolean) => setRevealing(shown ? client : undefined) };
    return (
      <Workspace
        key={key}
        client={secrets.shown ? client : hidingClient}
        secrets={caller.secrets ? secrets : undefined}
        statusError={error}
        banner={signOutFailure}
        {...{ route, navigate, onSignOut, ...data }}
      />
    );
  }
  return (
    <div class="page">
      <PageHeader cluster={route.cluster}>
        <span class="spacer" />
        {onSignOut && !unauthorized && (
          <button class="quiet" onClick={onSignOut}>
            Sign out
          </button>
        )}
      </PageHeader>
      {signOutFailure}
      {unauthorized && session.isKnown && (
        <SignIn url={session.signInUrl} refusal={onSignOut && error.message} onSubmit={setToken} />
      )}
      {!unauthorized && error && (
        <Failure error={error}>
          {lacksCluster && route.cluster && (
            <a class="link" href="#">
              Open a cluster that you may use
            </a>
          )}
        </Failure>
      )}
      {!error && <Loading />}
    </div>
  );
}
