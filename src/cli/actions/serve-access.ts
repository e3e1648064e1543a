import { AnnalsError, messageOf } from '../../errors/index.ts';
import { issuerUrl } from '../../gateway/access/oidc/discovery.ts';
import { parsePublicUrl } from '../../gateway/access/oidc/site.ts';
import { parseTokens } from '../../gateway/access/tokens.ts';
import type { GatewayOptions, GroupRule, OidcOptions, Token } from '../../gateway/index.ts';
import type { Logger } from '../../store/index.ts';
import { parseDocuments } from '../../text/yaml/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { fetchFromProvider } from '../login/provider.ts';
import { followFile } from './follow-file.ts';
import { apiServersOf, type ClusterFlags } from './serve-clusters.ts';

/** The flags of `serve` that say who may do what. */
export interface AccessFlags extends ClusterFlags {
  tokens?: string;
  write?: boolean;
  secrets?: boolean;
  oidcIssuer?: string;
  oidcClientId?: string;
  oidcLoginClientId?: string;
  oidcAudience?: string[];
  oidcScope?: string[];
  oidcUsernameClaim?: string;
  oidcGroupsClaim?: string;
  oidcUsernamePrefix?: string;
  oidcGroupsPrefix?: string;
  publicUrl?: string;
  sessionLifetime?: number;
  tokenReview?: boolean;
  authorize?: 'kubernetes';
}

interface ServedAccess {
  settings: Pick<GatewayOptions, 'tokens' | 'anonymous' | 'oidc' | 'kubernetes'>;
  /** Whether any caller may write, as the settings are at the start. */
  allowsWrites: boolean;
  /** Whether the gateway may come to write: for callers, for sessions, or for a token that is added to its file. */
  needsWriting: boolean;
  /** For the line that the command prints. */
  summary: string;
}

type Entries = (Token | GroupRule)[];

/** Turns the flags and the environment into the gateway's settings. `clusters` are the names of the served clusters. */
export async function accessOf(
  cli: Invocation,
  flags: AccessFlags,
  clusters: readonly string[],
  logger: Logger,
): Promise<ServedAccess> {
  const { tokens: file, write, secrets } = flags;
  const [authorize, reviews] = [flags.authorize !== undefined, Boolean(flags.authorize ?? flags.tokenReview)];
  const token = file === undefined ? process.env.ANNALS_TOKEN?.trim() : undefined;
  const oidc = oidcOf(flags);
  const isOpen = file === undefined && !token && !oidc && !reviews;
  refuseIdle(cli, flags, { hasOnePermission: isOpen || Boolean(token), reviews });

  const permissions = { access: write ? 'write' : 'read', secrets } as const;
  const single = token ? checked('ANNALS_TOKEN', [{ name: 'token', token, ...permissions }]) : undefined;
  const followed = file === undefined ? undefined : await followFile(file, entriesIn, logger);
  const entries = followed?.() ?? single ?? [];
  if (followed && entries.length === 0 && !oidc && !reviews) throw usageError(`${file}: List at least one token.`);
  if ((oidc ?? flags.tokenReview) && !authorize && !entries.some((entry) => 'group' in entry))
    logger.warn({}, 'Those who sign in will see nothing. Add --authorize kubernetes, or rules by group to --tokens.');

  const kubernetes = reviews ? { apiServers: await apiServersOf(cli, flags, clusters), authorize, write } : undefined;
  const allowsWrites = write === true || entries.some(({ access }) => access === 'write');
  const features = [entries.length > 0 && 'tokens', oidc && 'sign-in', authorize && "the cluster's permissions"];
  const named = new Intl.ListFormat('en-GB').format(features.filter((feature) => typeof feature === 'string'));
  return {
    settings: { tokens: followed ?? single, oidc, kubernetes, ...(isOpen && { anonymous: permissions }) },
    allowsWrites,
    needsWriting: allowsWrites || (followed ?? oidc) !== undefined,
    summary: (allowsWrites ? 'writes allowed' : 'read-only') + (named && `, with ${named}`),
  };
}

/** Refuses the flags that would have no effect, since their user expects one. */
function refuseIdle(cli: Invocation, flags: AccessFlags, has: { hasOnePermission: boolean; reviews: boolean }): void {
  if (flags.write && !has.hasOnePermission && !flags.authorize)
    throw usageError('--write has no effect here. Give a token or a group "access: write" in the file of --tokens.');
  if (flags.secrets && !has.hasOnePermission)
    throw usageError('--secrets has no effect here. RBAC or the file of --tokens says who may see secret values.');
  // Without endpoints, a context picks the running `annals dev` that mirrors it.
  const { kubeconfig, context, endpoints = process.env.ANNALS_ENDPOINTS } = cli.globals;
  if (!has.reviews && (kubeconfig ?? flags.clusterKubeconfig ?? flags.clusterContext ?? (endpoints && context))) {
    throw usageError(
      'serve reaches a cluster only with --authorize kubernetes or --token-review. Add one, or leave out the ' +
        'kubeconfig and the context.',
    );
  }
}

function oidcOf(flags: AccessFlags): OidcOptions | undefined {
  const { oidcIssuer: issuer, oidcClientId: clientId, publicUrl, sessionLifetime } = flags;
  if (issuer === undefined || !clientId) {
    const given = Object.keys(flags).find((name) => /^(oidc|publicUrl|sessionLifetime)/.test(name));
    const flag = given?.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (flag) throw usageError(`--${flag} is for signing in, which needs both --oidc-issuer and --oidc-client-id.`);
    return undefined;
  }
  // The gateway checks these too, but only once etcd has answered.
  issuerUrl(issuer);
  if (publicUrl !== undefined) parsePublicUrl(publicUrl);
  // As for the API server, a dash is no prefix.
  const [usernamePrefix, groupsPrefix] = [flags.oidcUsernamePrefix, flags.oidcGroupsPrefix].map((prefix) =>
    prefix === '-' ? '' : prefix,
  );
  return {
    issuer,
    clientId,
    clientSecret: process.env.ANNALS_OIDC_CLIENT_SECRET?.trim() || undefined,
    loginClientId: flags.oidcLoginClientId,
    audiences: flags.oidcAudience,
    scopes: flags.oidcScope,
    usernameClaim: flags.oidcUsernameClaim,
    groupsClaim: flags.oidcGroupsClaim,
    usernamePrefix,
    groupsPrefix,
    publicUrl,
    sessionLifetime,
    fetch: fetchFromProvider,
  };
}

/** The tokens and rules in a file. A file that is being saved may be empty for a moment, so only `[]` means none. */
function entriesIn(text: string, name: string): Entries {
  const documents = parseDocuments(text, name);
  if (documents.length === 0)
    throw new AnnalsError('INVALID', `${name}: List at least one token, or write [] for none.`);
  return checked(
    name,
    documents.flatMap(({ value }) => value),
  );
}

function checked(source: string, list: unknown): Entries {
  try {
    return parseTokens(list);
  } catch (cause) {
    throw new AnnalsError('INVALID', `${source}: ${messageOf(cause)}`, { cause });
  }
}
