import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';

/** Asks for a bearer token. `refusal` is the gateway's reason for refusing the last one. */
export function SignIn({ refusal, onSubmit }: { refusal?: string; onSubmit: (token: string) => void }): VNode {
  const input = useRef<HTMLInputElement>(null);
  return (
    <form
      class="notice sign-in"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit(input.current?.value.trim() ?? '');
      }}
    >
      <h2>This gateway needs a token</h2>
      <p>It is kept in this tab until you close it or sign out.</p>
      <input ref={input} type="password" aria-label="Token" pattern="\s*[!-~]+\s*" required autofocus />
      <button class="primary">Sign in</button>
      {refusal && (
        <p class="bad" role="alert">
          {refusal}
        </p>
      )}
    </form>
  );
}
