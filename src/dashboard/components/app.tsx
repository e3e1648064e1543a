import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { type Client, createClient, GatewayError } from '../../client/index.ts';
import { useStored, useTick } from '../state/browser.ts';
import { useQuery } from '../state/query.ts';
import { useRoute } from '../state/route.ts';
import { PageHeader } from './header.tsx';
import { Failure, Loading } from './notice.tsx';
import { SignIn } from './sign-in.tsx';
import { Workspace } from './workspace.tsx';

const STATUS_INTERVAL_MS = 5000;

/** Connects to the gateway that served the page, asking for a token if it wants one. */
export function App(): VNode {
  const [route, navigate] = useRoute();
  const baseUrl = new URL('.', location.href).href;
  const [token, setToken] = useStored('sessionStorage', `annals.token ${baseUrl}`);
  // Secret values do not reach the page until the user asks for them. A new cluster or token hides them again.
  const [client, hidingClient] = useMemo(() => {
    const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
    const clientWith = (more = {}): Client =>
      createClient({ baseUrl, cluster: route.cluster, headers: { ...headers, ...more } });
    return [clientWith(), clientWith({ 'annals-secrets': 'hide' })] as const;
  }, [route.cluster, token]);
  const [revealing, setRevealing] = useState<Client>();
  const { data, error } = useQuery(
    async (signal) => {
      const status = await client.status({ signal });
      return { status, clockOffset: Date.parse(status.time) - Date.now() };
    },
    { subject: [client], refresh: [useTick(STATUS_INTERVAL_MS)] },
  );

  const unauthorized = error instanceof GatewayError && error.status === 401;
  if (data && !unauthorized) {
    const onSignOut = token === undefined ? undefined : () => setToken(undefined);
    // A new key drops everything that was read under other permissions: history, past states and live records.
    const { cluster, caller } = data.status;
    const key = JSON.stringify([cluster, caller.paths, caller.namespaces, caller.secrets]);
    const secrets = { shown: revealing === client, show: (shown: boolean) => setRevealing(shown ? client : undefined) };
    return (
      <Workspace
        key={key}
        client={secrets.shown ? client : hidingClient}
        secrets={caller.secrets ? secrets : undefined}
        {...{ route, navigate, onSignOut, ...data }}
      />
    );
  }
  return (
    <div class="page">
      <PageHeader />
      {unauthorized && <SignIn refused={token !== undefined} onSubmit={setToken} />}
      {!unauthorized && (error ? <Failure error={error} /> : <Loading />)}
    </div>
  );
}
