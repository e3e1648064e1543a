import { useState } from 'preact/hooks';
import { AnnalsError, GatewayError } from '../../client/index.ts';
import type { ProblemBody } from '../../client/transport.ts';
import { useQuery } from './query.ts';

/** The page's sign-in at the company's provider. The session itself is in a cookie that scripts cannot read. */
interface Session {
  /** Whether the gateway has said yet if it has a provider. */
  isKnown: boolean;
  /** Where signing in begins. Undefined if the gateway has no provider. */
  signInUrl: string | undefined;
  /** Undefined if there is no session. */
  signOut: (() => void) | undefined;
  /** How often the user has signed out. Whatever was read before must be dropped when this changes. */
  signOuts: number;
  /** Why the last sign-out failed. */
  failure: Error | undefined;
}

async function ask(url: string, init: RequestInit): Promise<Response> {
  const response = await fetch(url, init).catch((cause: unknown) => {
    throw new AnnalsError('UNAVAILABLE', 'The gateway does not answer.', { cause });
  });
  if (response.ok) return response;
  throw new GatewayError((await response.json().catch(() => ({ status: response.status }))) as ProblemBody);
}

export function useSession(baseUrl: string): Session {
  const [signOuts, setSignOuts] = useState(0);
  const [failure, setFailure] = useState<Error>();
  const { data, error } = useQuery<{ signInUrl?: string; hasSession: boolean }>(
    async (signal) => (await ask(`${baseUrl}auth/page`, { signal })).json(),
    { subject: [signOuts] },
  );
  function signOut(): void {
    setFailure(undefined);
    ask(`${baseUrl}auth/sign-out`, { method: 'POST' }).then(() => setSignOuts((count) => count + 1), setFailure);
  }
  return {
    isKnown: (data ?? error) !== undefined,
    signInUrl: data?.signInUrl,
    signOut: data?.hasSession ? signOut : undefined,
    signOuts,
    failure,
  };
}
