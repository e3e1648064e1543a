import { AnnalsError } from '../../errors/index.ts';

/** Changes to the rule that finds credentials. A name matches in any case, and `*` in it stands for any text. */
export interface CredentialOptions {
  /** Names of variables, arguments, entries or fields whose text is always a credential. */
  add?: readonly string[] | undefined;
  /** Names whose values are stored as they are, whatever they hold. These win over `add`. */
  exempt?: readonly string[] | undefined;
}

/** What a name says of its value. */
export type NameVerdict =
  /** A user listed the name in `add` or in `exempt`. */
  | 'added'
  | 'exempt'
  /** A credential, even if it is all digits. */
  | 'password'
  | 'credential'
  /** A credential in a setting. In an object's field, a credential only if the value does not read as words. */
  | 'key'
  /** A credential only if it looks random. */
  | 'possible'
  | 'harmless';

/** Decides from a name whether its value is a credential. */
export interface CredentialRule {
  /** Whether a user has exempted any name. */
  readonly exempts: boolean;
  verdictOn(name: string): NameVerdict;
  /** A quick test that spares most texts a full search. False if no name in the text can be a credential's. */
  mayBeNamedIn(text: string): boolean;
}

const oneOf = (words: string): RegExp => new RegExp(`^(${words.trim().replaceAll(/\s+/g, '|')})$`);

/** Every word below that marks a credential contains one of these. */
const HINT = /pass|pw|secret|token|key|cred|auth/i;
const PASSWORD = oneOf(
  '.*passwords? .*passwd .*passphrase passcode (db|require|root|admin|user|store|key|ssh)?(pass|pwd?)',
);
const CREDENTIAL = oneOf('.*token .*secret credentials? creds masterauth authorization');
const KEY_PURPOSES = `api access secret private priv encryption encrypt signing master license auth session account
  shared app application client hmac jwt ssh tls ssl gpg`;
const KEY_PURPOSE = oneOf(KEY_PURPOSES);
const JOINED_KEY = oneOf(KEY_PURPOSES.replaceAll(/\w+/g, '.*$&key'));
/** Words that come before `key` when the key is public, or sorts, routes or names something. */
const OTHER_KEY = oneOf(`topology label annotation taint toleration selector match partition sort hash range primary
  foreign routing shard cache idempotency group field tag map configmap config data object s3 row index lookup message
  log time level name id public pub publishable site password pass token username user host port url ca cert
  certificate source target lock metric project space issue`);
/** Words that come before `secret` when the value is the name of a Secret. */
const SECRET_NAME = oneOf('pull tls ssl ca cert certificate credentials? creds password');
/** First words of a name whose value is a switch, or the name of something that exists elsewhere. */
const NOT_A_VALUE = oneOf('existing use enable disable allow require skip has is automount');
/** Words that follow a credential's word when the value only describes the credential. */
const ABOUT = oneOf(`names? namespace refs? files? filename paths? dir directory mount volume url uri endpoint host port
  ids? uid arn type kind mode method provider source from store backend engine manager env var header field param
  parameter attribute claim prefix suffix selector label annotation format encoding encoder algorithm algo policy
  pattern regex length size min max count limit ttl timeout expiry expires? expiration lifetime duration age interval
  period rotation reset change enabled? disabled? required authentication auth issuer audiences? scopes? version
  usages? user username location region command helper template time timestamp used`);

function wordsOf(name: string): string[] {
  return name
    .slice(name.lastIndexOf('/') + 1)
    .replaceAll(/([a-z\d])([A-Z])|([A-Z])([A-Z][a-z]{2})/g, '$1$3 $2$4')
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .map((word) => word.replace(/(?<=[a-z]{2})\d{1,2}$/, ''))
    .filter((word) => /[a-z]/.test(word));
}

/** The verdict on a name that ends in `word`. Undefined if `word` does not suggest a credential. */
function verdictOnEnding(word: string, before = '', isAnnotation = false): NameVerdict | undefined {
  if (word === 'pass' && /^(proxy|fastcgi|uwsgi|grpc)$/.test(before)) return 'harmless';
  if (PASSWORD.test(word)) return word === 'pwd' && !before ? 'key' : 'password';
  if (word === 'secret' && (SECRET_NAME.test(before) || (isAnnotation && before === 'auth'))) return 'possible';
  if (CREDENTIAL.test(word) || JOINED_KEY.test(word)) return 'credential';
  if (word === 'keys') return KEY_PURPOSE.test(before) ? 'credential' : undefined;
  if (word === 'tokens') return 'key';
  if (word === 'auth') return before === 'basic' ? 'credential' : 'possible';
  if (word !== 'key') return undefined;
  if (KEY_PURPOSE.test(before)) return 'credential';
  if (OTHER_KEY.test(before)) return 'harmless';
  return before ? 'key' : 'possible';
}

/** The last word that suggests a credential decides, as in `DB_PASSWORD_PROD`, unless a later word is in `ABOUT`. */
function builtInVerdict(name: string): NameVerdict {
  if (!HINT.test(name)) return 'harmless';
  const words = wordsOf(name);
  if (NOT_A_VALUE.test(words[0] ?? '') && words.length > 1) return 'harmless';
  for (let at = words.length - 1; at >= 0; at--) {
    const verdict = verdictOnEnding(words[at]!, words[at - 1], name.includes('/'));
    if (verdict && at === words.length - 1) return verdict;
    if (verdict === 'password') return 'credential';
    if (verdict) return verdict === 'credential' ? 'key' : verdict === 'key' ? 'possible' : verdict;
    if (ABOUT.test(words[at]!)) break;
  }
  return 'harmless';
}

/** No variable, flag, entry or field of Kubernetes has a longer name. */
const LONGEST_NAME = 317;
const MOST_REMEMBERED = 10_000;

/** Checks a user's name patterns, and splits each at its stars. */
function patternsOf(names: readonly string[] | undefined, option: string): string[][] {
  if (names === undefined) return [];
  if (!Array.isArray(names)) throw new AnnalsError('INVALID', `credentials.${option} must be a list of names.`);
  return names.map((name: unknown) => {
    if (typeof name === 'string' && /^[\w.*/-]+$/.test(name) && /[a-z\d]/i.test(name)) {
      return name.toLowerCase().replace(/^-+/, '').split('*');
    }
    const form = 'Give one name at a time, such as DB_LOGIN or "*_DSN".';
    throw new AnnalsError('INVALID', `${JSON.stringify(name)} cannot name a variable, argument or field. ${form}`);
  });
}

function matcherOf(patterns: string[][], whole: boolean): (text: string) => boolean {
  if (patterns.length === 0) return () => false;
  const escaped = patterns.map((parts) => parts.map((part) => part.replaceAll('.', '\\.')));
  const source = whole
    ? `^(${escaped.map((parts) => parts.join('.*')).join('|')})$`
    : escaped.map((parts) => parts.find(Boolean)).join('|');
  const pattern = new RegExp(source, 'i');
  return (text) => pattern.test(text);
}

/** The built-in rule, with a user's changes. */
export function credentialRule({ add, exempt }: CredentialOptions = {}): CredentialRule {
  const added = patternsOf(add, 'add');
  const [isAdded, mentionsAdded] = [matcherOf(added, true), matcherOf(added, false)];
  const isExempt = matcherOf(patternsOf(exempt, 'exempt'), true);
  const known = new Map<string, NameVerdict>();
  return {
    exempts: Boolean(exempt?.length),
    verdictOn(name) {
      let verdict = known.get(name);
      if (verdict) return verdict;
      if (name.length > LONGEST_NAME) return 'harmless';
      verdict = isExempt(name) ? 'exempt' : isAdded(name) ? 'added' : builtInVerdict(name);
      if (known.size >= MOST_REMEMBERED) known.clear();
      known.set(name, verdict);
      return verdict;
    },
    mayBeNamedIn: (text) => HINT.test(text) || mentionsAdded(text),
  };
}

/** The rule with no changes. */
export const builtInRule: CredentialRule = credentialRule();
