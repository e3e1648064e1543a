import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';

interface Props {
  /** Where signing in at the company's provider begins, if the gateway has one. */
  url: string | undefined;
  /** The gateway's reason for refusing the last token or session. */
  refusal: string | undefined;
  onSubmit: (token: string) => void;
}

/** Offers the company's sign-in, or asks for a bearer token. */
export function SignIn({ url, refusal, onSubmit }: Props): VNode {
  const input = useRef<HTMLInputElement>(null);
  const [prefersToken, setPrefersToken] = useState(false);
  const alert = refusal && (
    <p class="bad" role="alert">
      {refusal}
    </p>
  );
  if (url !== undefined && !prefersToken) {
    // The fragment holds the place on the page, so that a shared link still leads there after the sign-in.
    const signIn = (): void => location.assign(`${url}?fragment=${encodeURIComponent(location.hash)}`);
    return (
      <div class="notice sign-in">
        <h2>Sign in to Annals</h2>
        <p>You will be taken to your company's sign-in, and then back here.</p>
        <button class="primary" onClick={signIn} autofocus>
          Sign in
        </button>
        <button class="quiet" onClick={() => setPrefersToken(true)}>
          Use a token instead
        </button>
        {alert}
      </div>
    );
  }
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
      {url !== undefined && (
        <button type="button" class="quiet" onClick={() => setPrefersToken(false)}>
          Use your company's sign-in instead
        </button>
      )}
      {alert}
    </form>
  );
}
