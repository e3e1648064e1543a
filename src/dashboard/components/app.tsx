import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { createClient, GatewayError } from '../../client/index.ts';
import { useStored, useTick } from '../state/browser.ts';
import { useQuery } from '../state/query.ts';
import { useRoute } from '../state/route.ts';
import { Header } from './header.tsx';
import { Failure, Loading } from './notice.tsx';
import { SignIn } from './sign-in.tsx';
import { Workspace } from './workspace.tsx';

const STATUS_INTERVAL_MS = 5000;

/** Connects to the gateway that served the page, asking for a token if it wants one. */
export function App(): VNode {
  const [route, navigate] = useRoute();
  const baseUrl = new URL('.', location.href).href;
  const [token, setToken] = useStored('sessionStorage', `annals.token ${baseUrl}`);
  const client = useMemo(
    () => createClient({ baseUrl, cluster: route.cluster, headers: token ? { authorization: `Bearer ${token}` } : {} }),
    [route.cluster, token],
  );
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
    // All that was read under other permissions is dropped: history and past states as well as live records.
    const { cluster, caller } = data.status;
    const key = JSON.stringify([cluster, caller.paths, caller.secrets]);
    return <Workspace key={key} {...{ client, route, navigate, onSignOut, ...data }} />;
  }
  return (
    <div class="page">
      <Header />
      {unauthorized && <SignIn refused={token !== undefined} onSubmit={setToken} />}
      {!unauthorized && (error ? <Failure error={error} /> : <Loading />)}
    </div>
  );
}
