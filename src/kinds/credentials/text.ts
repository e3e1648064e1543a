import type { CredentialRule, Verdict } from './names.ts';
import { PLACEHOLDER } from './placeholders.ts';
import type { Span } from './places.ts';
import { isCredential, isReference } from './values.ts';

// Finds credentials inside a text: a command line, a URL, a file in a ConfigMap. Texts may be a megabyte long and are
// written by anyone, so no pattern here may go over the same characters again and again.

const ACCESS_TOKEN = /gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|hvs\./;

/** Credentials that are known by their form, under any name: a quick test, and a pattern whose group is the secret. */
const FORMS: [hint: RegExp, form: RegExp][] = [
  // In a URL, a password may hold a bare `@` or `/`. A port is no password: `host:80/@me`.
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
  // A word, as in "Basic authentication", is none.
  [/Bearer |Basic /, /\b(?:Bearer|Basic) (?![A-Za-z][a-z]*\b(?![\w=.-]))([\w.+/~-]{8,}=*)/dg],
  // A JSON Web Token.
  [/eyJ/, /(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})/dg],
  // The tokens of GitHub, GitLab, Slack, Stripe and Vault.
  [ACCESS_TOKEN, new RegExp(`(?<![\\w-])((?:${ACCESS_TOKEN.source})[\\w-]{16,})`, 'dg')],
  [/hooks\.slack/, /hooks\.slack\.com\/services\/([\w/]{20,})/dg],
  [/<withheld:|<encrypted:/, new RegExp(`(${PLACEHOLDER.source})`, 'dg')],
];
/** A PEM file in base64. */
const ENCODED_PEM = /(?<![\w+/])LS0tLS1CRUdJTi[A-Za-z\d+/]{40,}=*/g;
const FORM_HINT = new RegExp([...FORMS.map(([hint]) => hint.source), 'LS0tLS1CRUdJTi'].join('|'));
/** Most strings of an object are short words and times. One shorter than a token holds a credential only with these. */
const SEPARATOR = /[=> \t"']|\D:|:\D|@/;
const SHORTEST_TOKEN = 20;

/** A name, and what parts it from a value: `=`, `:`, `=>`, the end of an XML tag, a call's comma, or spaces. */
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

/** The value that begins at `at`: what is inside its quotes, or else as far as `rest` goes. */
function valueAt(text: string, at: number, rest: RegExp): Span {
  const quoted = matchAt(QUOTED, text, at)?.indices;
  if (quoted) return (quoted[1] ?? quoted[2] ?? quoted[3] ?? quoted[4])!;
  const start = at + matchAt(/["']?(?:(?:Bearer|Basic|token) )?/y, text, at)![0].length;
  return [start, start + (matchAt(rest, text, start)?.[0].trimEnd().length ?? 0)];
}

/** The lines of a YAML block, which are those that are indented further than the line of its name. */
function blockAfter(text: string, at: number, indent: number): Span {
  const line = /\r?\n([ \t]*)([^\r\n]*)/y;
  let [start, end] = [0, 0];
  for (let match; (match = matchAt(line, text, at)) && (match[1]!.length > indent || !match[2]); at = line.lastIndex) {
    if (match[2]) [start, end] = [start || line.lastIndex - match[2].length, line.lastIndex];
  }
  return [start, end];
}

/** A YAML value or list on the lines after its name. A mapping there says more of it, and is searched on its own. */
function plainBlockAfter(text: string, at: number, indent: number, verdict: Verdict): Span | undefined {
  if (verdict === 'possible' || verdict === 'key') return undefined;
  const next = matchAt(/\r?\n([ \t]*)([^\r\n]*)/y, text, at)!;
  if (/:(\s|$)|^#/.test(next[2]!)) return undefined;
  // A list may be indented no further than its name.
  const items = matchAt(/(?:\r?\n[ \t]*- [^\r\n]*)+/y, text, at);
  return items ? [at + items[0].indexOf('- ') + 2, at + items[0].length] : blockAfter(text, at, indent);
}

/** The value after a match of {@link NAME}. Undefined where the name is only a word in a sentence. */
function valueAfter(text: string, match: RegExpExecArray, verdict: Verdict): Span | undefined {
  const [whole, dashes, , quote, separator = ''] = match;
  const at = match.index + whole.length;
  const lead = text.slice(Math.max(0, match.index - 80), match.index);
  const indent = /(?:^\uFEFF?|\n)([ \t]*(?:(?:-|#|export|ENV)[ \t]+)?["']?)$/.exec(lead)?.[1];
  const sign = separator.trim();
  if (sign === '>') return lead.endsWith('<') ? valueAt(text, at, REST.element) : undefined;
  if (sign === ',') return /\([ \t]?["']$/.test(lead) ? valueAt(text, at, REST.item) : undefined;
  if (sign === '') {
    if (dashes) return text[at] === '-' ? undefined : valueAt(text, at, REST.word);
    // A line of two words, as in redis.conf. A short text of two words is more likely a phrase.
    const [start, end] = valueAt(text, at, REST.word);
    const isLine = indent !== undefined && matchAt(/["']?;?[ \t]*(\r?\n|$|[ \t]#)/y, text, end);
    return isLine && (/^(requirepass|masterauth)/.test(whole) || (!indent.includes('#') && text.includes('\n')))
      ? [start, end]
      : undefined;
  }
  if (text[at] === '=' || (text[at] === '[' && !quote) || matchAt(/[{[]\s*["\r\n}\]]/y, text, at)) return undefined;
  if (quote) return valueAt(text, at, REST.item);
  if (indent !== undefined && !dashes && (sign !== ':' || separator !== ':' || text.includes('\n'))) {
    const header = sign === ':' && matchAt(/[|>][+-]?[ \t]*(?=\r?\n)/y, text, at);
    if (sign === ':' && matchAt(/\r?\n/y, text, at)) return plainBlockAfter(text, at, indent.length, verdict);
    if (!header) return valueAt(text, at, REST.line);
    return verdict === 'possible' ? undefined : blockAfter(text, at + header[0].length, indent.length);
  }
  if (sign === ':') return /[{,]\s*$|["']$/.test(lead) && separator !== ':' ? valueAt(text, at, REST.item) : undefined;
  return valueAt(text, at, /[?&]$/.test(lead) ? REST.parameter : /; ?$/.test(lead) ? REST.clause : REST.word);
}

function addNamed(text: string, rule: CredentialRule, spans: Span[]): void {
  const isSuspect = (verdict: Verdict): boolean => verdict !== 'harmless' && verdict !== 'exempt';
  /** Returns where the search goes on. */
  const take = (verdict: Verdict, span: Span | undefined, isSetting: boolean, at: number): number => {
    if (!span || !isCredential(verdict, text.slice(...span), isSetting)) return at;
    spans.push(span);
    return Math.max(at, span[1]);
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
    if (link) at = take(verdict, valueAt(text, at + link[0].length, REST.line), true, at);
  }
}

function addKnownForms(text: string, spans: Span[]): void {
  for (const [hint, form] of FORMS) {
    for (const match of hint.test(text) ? text.matchAll(form) : []) {
      if (!isReference(match[1]!)) spans.push(match.indices![1]!);
    }
  }
  for (const { 0: encoded, index } of text.matchAll(ENCODED_PEM)) {
    const digits = encoded.replace(/=+$/, '');
    const decoded = atob(digits.slice(0, digits.length - (digits.length % 4)));
    if (decoded.includes('PRIVATE KEY')) spans.push([index, index + encoded.length]);
  }
}

/** The credentials in a text, in no order. They may overlap. No shell reads an argument, so its spaces part nothing. */
export function spansIn(text: string, rule: CredentialRule, isArgument: boolean): Span[] {
  const spans: Span[] = [];
  if (text.length < SHORTEST_TOKEN && !SEPARATOR.test(text)) return spans;
  if (rule.mayBeNamedIn(text)) addNamed(text, rule, spans);
  const flag = isArgument && /^--?([\w.-]+)=/.exec(text);
  if (flag && isCredential(rule.verdictOn(flag[1]!), text.slice(flag[0].length), true)) {
    spans.push([flag[0].length, text.length]);
  }
  if (FORM_HINT.test(text)) addKnownForms(text, spans);
  return spans;
}
