import { SharedWork } from '../../../async/index.ts';
import { messageOf } from '../../../errors/index.ts';
import { isSameJson } from '../../../text/index.ts';
import type { RestConfig } from '../rest-config.ts';
import { type OidcSettings, type OidcTokens, refreshTokens } from './issuer.ts';
import { readSavedTokens, saveTokens } from './saved-tokens.ts';

type Provider = NonNullable<RestConfig['authProvider']>;

/** Many issuers accept a refresh token only once, so the client sets of a process share each refresh. */
const refreshes = new SharedWork<OidcTokens>();

/** When an ID token ends, in milliseconds since 1970. It is 0 for a token that does not say. */
function expiryOf(idToken = ''): number {
  try {
    const { exp } = JSON.parse(Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString()) as { exp?: unknown };
    return Number(exp) * 1000 || 0;
  } catch {
    return 0;
  }
}

/** The login of an `oidc` auth-provider. It shares its tokens with kubectl, through the kubeconfig. */
export class OidcLogin {
  readonly #settings: OidcSettings;
  readonly #savedIn: Provider['savedIn'];
  readonly #warn: (warning: string) => void;
  /** What the kubeconfig held when it was last read or written. If it could not be written, ours are newer. */
  #saved: OidcTokens;

  /** The provider's `config` is kept up to date with the tokens. */
  constructor({ config = {}, savedIn }: Provider, warn: (warning: string) => void) {
    this.#settings = config;
    this.#savedIn = savedIn;
    this.#warn = warn;
    this.#saved = { 'id-token': config['id-token'] ?? '', 'refresh-token': config['refresh-token'] ?? '' };
  }

  /** The ID token and its end. It is refreshed first if it has less than `margin` milliseconds left. */
  async current(margin: number, signal: AbortSignal): Promise<{ idToken: string; expiry: number }> {
    const settings = this.#settings;
    const isValid = (): boolean => expiryOf(settings['id-token']) > Date.now() + margin;
    this.#adoptSaved();
    try {
      if (!isValid()) await this.#refresh(signal);
    } catch (error) {
      // Another program may have used the refresh token a moment earlier, and saved what it got.
      if (!this.#adoptSaved() || !isValid()) throw error;
    }
    return { idToken: settings['id-token'] ?? '', expiry: expiryOf(settings['id-token']) };
  }

  /** Takes the tokens that another program has put into the kubeconfig. Returns whether there were any. */
  #adoptSaved(): boolean {
    const saved = this.#savedIn && readSavedTokens(this.#savedIn, this.#settings);
    if (!saved || isSameJson(saved, this.#saved)) return false;
    Object.assign(this.#settings, (this.#saved = saved));
    return true;
  }

  async #refresh(signal: AbortSignal): Promise<void> {
    const settings = this.#settings;
    const key = JSON.stringify([settings['idp-issuer-url'], settings['client-id'], settings['refresh-token']]);
    const tokens = await refreshes.join(key, signal, (shared) => refreshTokens(settings, shared));
    Object.assign(settings, tokens);
    if (!this.#savedIn) return;
    try {
      await saveTokens(this.#savedIn, settings, tokens);
      this.#saved = tokens;
    } catch (error) {
      this.#warn(
        `The refreshed oidc tokens could not be saved in ${this.#savedIn.path}: ${messageOf(error)}. ` +
          'Other programs that use this file may need a new login.',
      );
    }
  }
}
