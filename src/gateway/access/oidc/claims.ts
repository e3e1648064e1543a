import type { JWTPayload } from 'jose';
import type { OidcOptions } from '../../options.ts';
import { unauthorized } from '../../problem.ts';
import { AUTHENTICATED, type Identity } from '../identity.ts';

const DEFAULT_PREFIX = 'oidc:';
const NAME = /^\P{Cc}{1,200}$/u;

/** Kubernetes keeps these names for itself, and binds some of them to every right. */
function isReserved(name: string): boolean {
  return name.startsWith('system:');
}

/** The claim that names a token's holder. A script's token has no email, but its subject must not pass for one. */
function defaultNameClaim({ email, sub }: JWTPayload): string {
  return email === undefined && !sub?.includes('@') ? 'sub' : 'email';
}

/** The person whom a verified token stands for. */
export function identityIn(claims: JWTPayload, options: OidcOptions): Identity {
  const { usernameClaim = defaultNameClaim(claims), groupsClaim = 'groups' } = options;
  const { usernamePrefix = DEFAULT_PREFIX, groupsPrefix = DEFAULT_PREFIX } = options;
  const name = claims[usernameClaim];
  if (typeof name !== 'string' || !NAME.test(name)) {
    throw unauthorized(
      `The provider's token has no name in its claim "${usernameClaim}". Have the provider send that claim, or ` +
        'choose another with --oidc-username-claim.',
    );
  }
  // Some providers let people enter any address, and some write the flag as text.
  if (usernameClaim === 'email' && ![undefined, true, 'true'].includes(claims.email_verified as never))
    throw unauthorized(`The provider has not verified the address ${name}.`);
  const user = usernamePrefix + name;
  if (isReserved(name) || isReserved(user)) throw unauthorized(`The name ${name} is reserved for Kubernetes itself.`);
  const groups = [claims[groupsClaim]]
    .flat()
    .filter((group) => typeof group === 'string')
    .filter((group) => !isReserved(group) && !isReserved(groupsPrefix + group));
  return {
    name,
    groups: [...groups, AUTHENTICATED],
    subject: { user, groups: [...groups.map((group) => groupsPrefix + group), AUTHENTICATED] },
    expires: new Date(claims.exp! * 1000),
  };
}
