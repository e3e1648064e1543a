import type { NameVerdict } from './names.ts';
import { isPlaceholder, WITHHELD } from './placeholders.ts';

const SWITCH = /^(true|false|yes|no|on|off|none|null|nil|~|enabled?|disabled?|required|optional|auto)$/i;
const NUMBER = /^[+-]?\d{1,15}(\.\d+)?(ms|[smhd%]|[KMG]i?)?$/;
const PATH = /^(file:\/\/|\.{1,2}|~)?\/[a-z_.][a-z\d_.-]*(\/[\w.@-]*)*$/;
const FILE_NAME = /^[\w./-]{1,200}\.(json|ya?ml|txt|pem|key|crt|conf|env|properties|p12|jks)$/;
/** A variable, a command's output or a template, which something fills in later. Other `$words` may be passwords. */
const REFERENCE =
  /^(\$\{[\w.:/]+(:?[-?])?\}|\$\([^)]*\)|\$[A-Z_][A-Z\d_]*|\$[a-z_]{1,3}|\$(?=.*(pass|pw|secret|token|key|cred|auth))[a-z_]+|\{\{.*\}\}|%\(\w+\)s|%s)$/;
/** Where a cloud's secret manager, or Vault, keeps the value. */
const ADDRESS = /^(arn:aws[\w-]*:|vault:|ref\+\w+:\/\/|projects\/[\w-]+\/(secrets|locations)\/)\S+$/;
/** Words as people name things, such as `user-id`, `kubernetes.io/hostname` or `sortOrder`. */
const WORDS = /^[A-Za-z][a-z]*([A-Z][a-z]{2,})*([ ._/-][A-Za-z][a-z]*)*$/;

const LONGEST_HARMLESS = 1024;

/** Whether a value only refers to a credential that is kept elsewhere. */
export function isReference(value: string): boolean {
  return REFERENCE.test(value);
}

export function readsAsWords(value: string): boolean {
  return value.length <= 200 && WORDS.test(value);
}

/** Whether a value has a long run of letters mixed with digits, as generated keys have and names do not. */
function looksRandom(value: string): boolean {
  if (/\s/.test(value)) return false;
  const isMixed = (run: string): boolean =>
    /\d[A-Za-z]/.test(run) || (run.match(/[A-Z]/g)?.length ?? 0) > run.length / 3;
  return (
    /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value) || (value.match(/[A-Za-z\d+]{16,}/g) ?? []).some(isMixed)
  );
}

/** Whether a value is a credential, given the verdict on its name. A setting is a variable, an argument or an entry. */
export function isCredential(verdict: NameVerdict, text: string, isSetting: boolean): boolean {
  if (verdict === 'harmless' || verdict === 'exempt') return false;
  const value = text.trim();
  // No path or reference is this long.
  if (value.length > LONGEST_HARMLESS) return verdict !== 'possible' || !/\s/.test(value);
  if (value === '' || value === WITHHELD || isReference(value)) return false;
  if (verdict === 'added' || isPlaceholder(value)) return true;
  if (NUMBER.test(value)) return verdict === 'password' && /^\d{4,}$/.test(value);
  if (SWITCH.test(value) || ADDRESS.test(value)) return false;
  if ((PATH.test(value) || FILE_NAME.test(value)) && !looksRandom(value)) return false;
  if (verdict === 'possible') return looksRandom(value);
  return verdict !== 'key' || isSetting || !readsAsWords(value);
}
