import type { CredentialRule, NameVerdict } from './names.ts';
import { PLACEHOLDER } from './placeholders.ts';
import type { TextRange } from './places.ts';
import { isCredential, isReference } from './values.ts';

// Finds credentials inside a text: a command line, a URL, a file in a ConfigMap. Texts may be a megabyte long and are
// written by anyone, so no pattern here may go over the same characters again and again.

const ACCESS_TOKEN = /gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|hvs\./;

/** Credentials that are known by their form, under any name: a quick test, and a pattern whose group is the secret. */
const FORMS: [hint: RegExp, form: RegExp][] = [
  // In a URL, a password may hold a bare `@` or `/`. A port, as in `host:80/@me`, is not a password.
  [/@/, /:\/\/[^\s:/"'?#]{0,200}:(?!\d{1,5}[/?,;])((?:(?!:\/\/)[^\s"]){1,2000})@(?=[\w[$({/])/dg],
  // The form of Go's MySQL driver.
  [/@(?:tcp|unix)\(/, /(?<![^\s"'=])[\w.-]{1,64}:(?!\/\/)([^\s"]{1,200})@(?:tcp|unix)\(/dg],
  // Flags that take a password only with these programs.
  [/mysql|mariadb/, /\b(?:mysql|mariadb)\w{0,8} (?:[^\n|;&]{0,200}? )?-p["']?([^\s"']+)/dg],
  [/redis-cli/, /\bredis-cli (?:[^\n|;&]{0,200}? )?-a ["']?([^\s"']+)/dg],
  [/sshpass/, /\bsshpass -p ?["']?([^\s"']+)/dg],
  [/curl /, /\bcurl (?:[^\n|;&]{0,200}? )?(?:-u|--user) ["']?[^\s:]{1,64}:([^\s"']+)/dg],
  // SQL that creates or changes a user.
  [
    /(?:PASSWORD|password|BY|by) '/,
    /\b(?:(?:USER|ROLE) [^\n;]{1,200}?\bPASSWORD|IDENTIFIED (?:WITH \w{1,64} )?BY) '((?:[^'\n]|''){1,200})'/dgi,
  ],
  [/PRIVATE KEY/, /(-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----[^]*?(?:-----END [A-Z\d ]{1,40}-----|$))/dg],
  // An Authorization header. A plain word, as in "Basic authentication", is not a credential.
  [/Bearer |Basic /, /\b(?:Bearer|Basic) (?![A-Za-z][a-z]*\b(?![\w=.-]))([\w.+/~-]{8,}=*)/dg],
  // A JSON Web Token.
  [/eyJ/, /(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})/dg],
  // The tokens of GitHub, GitLab, Slack, Stripe and Vault.
  [ACCESS_TOKEN, new RegExp(`(?<![\\w-])((?:${ACCESS_TOKEN.source})[\\w-]{16,})`, 'dg')],
  [/hooks\.slack/, /hooks\.slack\.com\/services\/([\w/]{20,})/dg],
  // The secret in the address of Annals' own webhooks.
  [/\/annals\/a/, /\/annals\/(?:admission|audit)\/([\w.~-]{16,})/dg],
  [/<withheld:|<encrypted:/, new RegExp(`(${PLACEHOLDER.source})`, 'dg')],
];
/** A PEM file in base64. */
const ENCODED_PEM = /(?<![\w+/])LS0tLS1CRUdJTi[A-Za-z\d+/]{40,}=*/g;
const FORM_HINT = new RegExp([...FORMS.map(([hint]) => hint.source), 'LS0tLS1CRUdJTi'].join('|'));
/** Most strings are short words and times. A text shorter than a token needs one of these to hold a credential. */
const SEPARATOR = /[=> \t"']|\D:|:\D|@/;
const SHORTEST_TOKEN = 20;

/** A name and the separator before its value: `=`, `:`, `=>`, the end of an XML tag, a call's comma, or spaces. */
const NAME =
  /(?<![\w.-])(-{0,2})([A-Za-z_][\w.-]*)(\\?["']\]?|)([ \t]{0,40}(?:=>|:=|[=:])[ \t]*|>|,[ \t]?(?=["'])|[ \t]+)/g;
/** What follows `name: DB_PASSWORD` in YAML, JSON or XML that lists variables. */
const THEN_VALUE = /\\?["']?,?\s{1,80}\\?["']?value\\?["']?[ \t]?[:=][ \t]?|\\?",\\?"value\\?":/y;
const LISTED_NAME = /\b(?:name|key)\\?["']?[ \t]?[:=][ \t]?\\?["']?([\w.-]+)/g;

const QUOTED = /"""([^]{0,8192}?)"""|"((?:[^"\\\n]|\\.){0,8192})"|'((?:[^'\n]|''){0,8192})'|\\"([^\n"]{0,8192})\\"/dy;
const REST = {
  line: /[^\r\n]*/y,
  word: /(?:\$\([^)\n]{0,200}\)|\{\{[^}\n]{0,200}\}\}|[^\s"'])*/y,
  parameter: /[^\s"'&]*/y,
  clause: /[^\r\n"';]*/y,
  item: /(?:\$\{[^}\n]{0,200}\}|\{\{[^}\n]{0,200}\}\}|[^\s,}"'])*/y,
  element: /[^<]*(?:<(?:withheld|encrypted):[^<]*)?(?=<\/)/y,
};

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** The value that begins at `at`: the text inside its quotes, or else the text that `rest` matches. */
function valueRangeAt(text: string, at: number, rest: RegExp): TextRange {
  const quoted = matchAt(QUOTED, text, at)?.indices;
  if (quoted) return (quoted[1] ?? quoted[2] ?? quoted[3] ?? quoted[4])!;
  const start = at + matchAt(/["']?(?:(?:Bearer|Basic|token) )?/y, text, at)![0].length;
  return [start, start + (matchAt(rest, text, start)?.[0].trimEnd().length ?? 0)];
}

/** The lines of a YAML block, which are those that are indented further than the line of its name. */
function blockAfter(text: string, at: number, indent: number): TextRange {
  const line = /\r?\n([ \t]*)([^\r\n]*)/y;
  let [start, end] = [0, 0];
  for (let match; (match = matchAt(line, text, at)) && (match[1]!.length > indent || !match[2]); at = line.lastIndex) {
    if (match[2]) [start, end] = [start || line.lastIndex - match[2].length, line.lastIndex];
  }
  return [start, end];
}

/** A YAML value or list on the lines after its name. A mapping there is skipped, since its own keys are searched. */
function plainBlockAfter(text: string, at: number, indent: number, verdict: NameVerdict): TextRange | undefined {
  if (verdict === 'possible' || verdict === 'key') return undefined;
  const next = matchAt(/\r?\n([ \t]*)([^\r\n]*)/y, text, at)!;
  if (/:(\s|$)|^#/.test(next[2]!)) return undefined;
  // A list may be indented no further than its name.
  const items = matchAt(/(?:\r?\n[ \t]*- [^\r\n]*)+/y, text, at);
  return items ? [at + items[0].indexOf('- ') + 2, at + items[0].length] : blockAfter(text, at, indent);
}

/** The value after a match of {@link NAME}. Undefined where the name is only a word in a sentence. */
function valueAfter(text: string, match: RegExpExecArray, verdict: NameVerdict): TextRange | undefined {
  const [whole, dashes, , quote, separator = ''] = match;
  const at = match.index + whole.length;
  const lead = text.slice(Math.max(0, match.index - 80), match.index);
  const indent = /(?:^\uFEFF?|\n)([ \t]*(?:(?:-|#|export|ENV)[ \t]+)?["']?)$/.exec(lead)?.[1];
  const sign = separator.trim();
  if (sign === '>') return lead.endsWith('<') ? valueRangeAt(text, at, REST.element) : undefined;
  if (sign === ',') return /\([ \t]?["']$/.test(lead) ? valueRangeAt(text, at, REST.item) : undefined;
  if (sign === '') {
    if (dashes) return text[at] === '-' ? undefined : valueRangeAt(text, at, REST.word);
    // A line of two words is a setting, as in redis.conf. A whole text of two words is more likely a phrase.
    const [start, end] = valueRangeAt(text, at, REST.word);
    const isLine = indent !== undefined && matchAt(/["']?;?[ \t]*(\r?\n|$|[ \t]#)/y, text, end);
    return isLine && (/^(requirepass|masterauth)/.test(whole) || (!indent.includes('#') && text.includes('\n')))
      ? [start, end]
      : undefined;
  }
  if (text[at] === '=' || (text[at] === '[' && !quote) || matchAt(/[{[]\s*["\r\n}\]]/y, text, at)) return undefined;
  if (quote) return valueRangeAt(text, at, REST.item);
  if (indent !== undefined && !dashes && (sign !== ':' || separator !== ':' || text.includes('\n'))) {
    const header = sign === ':' && matchAt(/[|>][+-]?[ \t]*(?=\r?\n)/y, text, at);
    if (sign === ':' && matchAt(/\r?\n/y, text, at)) return plainBlockAfter(text, at, indent.length, verdict);
    if (!header) return valueRangeAt(text, at, REST.line);
    return verdict === 'possible' ? undefined : blockAfter(text, at + header[0].length, indent.length);
  }
  if (sign === ':')
    return /[{,]\s*$|["']$/.test(lead) && separator !== ':' ? valueRangeAt(text, at, REST.item) : undefined;
  return valueRangeAt(text, at, /[?&]$/.test(lead) ? REST.parameter : /; ?$/.test(lead) ? REST.clause : REST.word);
}

function addNamed(text: string, rule: CredentialRule, ranges: TextRange[]): void {
  const isSuspect = (verdict: NameVerdict): boolean => verdict !== 'harmless' && verdict !== 'exempt';
  /** Adds the range if it holds a credential, and returns the offset at which the search continues. */
  const take = (verdict: NameVerdict, range: TextRange | undefined, isSetting: boolean, at: number): number => {
    if (!range || !isCredential(verdict, text.slice(...range), isSetting)) return at;
    ranges.push(range);
    return Math.max(at, range[1]);
  };
  for (let at = 0, match; (match = matchAt(NAME, text, at));) {
    const verdict = rule.verdictOn(match[2]!);
    const isSetting = match[1] !== '' || match[4]!.trim() === '=';
    at = match.index + match[0].length;
    if (isSuspect(verdict)) at = take(verdict, valueAfter(text, match, verdict), isSetting, at);
  }
  for (let at = 0, match; (match = matchAt(LISTED_NAME, text, at));) {
    const verdict = rule.verdictOn(match[1]!);
    at = match.index + match[0].length;
    const link = isSuspect(verdict) && matchAt(THEN_VALUE, text, at);
    if (link) at = take(verdict, valueRangeAt(text, at + link[0].length, REST.line), true, at);
  }
}

function addKnownForms(text: string, ranges: TextRange[]): void {
  for (const [hint, form] of FORMS) {
    for (const match of hint.test(text) ? text.matchAll(form) : []) {
      if (!isReference(match[1]!)) ranges.push(match.indices![1]!);
    }
  }
  for (const { 0: encoded, index } of text.matchAll(ENCODED_PEM)) {
    const digits = encoded.replace(/=+$/, '');
    const decoded = atob(digits.slice(0, digits.length - (digits.length % 4)));
    if (decoded.includes('PRIVATE KEY')) ranges.push([index, index + encoded.length]);
  }
}

/**
 * The credentials in a text, in no order and possibly overlapping. With `isArgument` the text is one argument of a
 * command, which no shell splits, so the value of a flag may hold spaces.
 */
export function rangesIn(text: string, rule: CredentialRule, isArgument: boolean): TextRange[] {
  const ranges: TextRange[] = [];
  if (text.length < SHORTEST_TOKEN && !SEPARATOR.test(text)) return ranges;
  if (rule.mayBeNamedIn(text)) addNamed(text, rule, ranges);
  const flag = isArgument && /^--?([\w.-]+)=/.exec(text);
  if (flag && isCredential(rule.verdictOn(flag[1]!), text.slice(flag[0].length), true)) {
    ranges.push([flag[0].length, text.length]);
  }
  if (FORM_HINT.test(text)) addKnownForms(text, ranges);
  return ranges;
}
