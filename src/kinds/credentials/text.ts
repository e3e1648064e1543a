import type { CredentialRule } from './names.ts';
import { PLACEHOLDER } from './placeholders.ts';
import { isCredential, isReference } from './values.ts';

// Finds credentials inside a text: a command line, a URL, a file in a ConfigMap. Texts may be a megabyte long and are
// written by anyone, so no pattern here may go over the same characters again and again.

/** A part of a text, and the name that it goes by there. */
export interface Span {
  start: number;
  end: number;
  name: string;
}

/** Credentials that are known by their form, under any name. The first group is the secret part. */
const FORMS: Record<string, RegExp> = {
  'private key': /(-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----[^]*?(?:-----END [A-Z\d ]{1,40}-----|$))/dg,
  'bearer token': /\b(?:Bearer|Basic) ((?=[a-z]{0,40}[A-Z\d_.-][a-z]{0,40}[A-Z\d_.=-])[\w.+/~-]{8,}=*)/dg,
  'web token': /(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})/dg,
  'access token': /(?<![\w-])((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|hvs\.)[\w-]{16,})/dg,
  webhook: /hooks\.slack\.com\/services\/([\w/]{20,})/dg,
};
/** Each of those forms holds one of these. */
const FORM_HINT = /PRIVATE KEY|Bearer |Basic |eyJ|gh[pousr]_|github_pat_|glpat-|xox|k_live_|hvs\.|hooks\.slack/;
/** How a PEM file begins in base64. */
const ENCODED_PEM = /(?<![\w+/])LS0tLS1CRUdJTi[A-Za-z\d+/]{40,}=*/g;

/** `scheme://user:password@host`, where a password may hold a bare `@` or `/`. A port is none: `host:80/@me`. */
const URL_PASSWORD = /:\/\/([^\s:/"'?#]{0,200}):(?!\d{1,5}[/?,;])((?:(?!:\/\/)[^\s"]){1,2000})@(?=[\w[$({/])/dg;
/** The form of Go's MySQL driver. */
const DSN_PASSWORD = /(?<![^\s"'=])([\w.-]{1,64}):(?!\/\/)([^\s"]{1,200})@(?:tcp|unix)\(/dg;
/** A password as the argument of a flag that says so only for this program. */
const SHORT_FLAG =
  /\b(?:(?:mysql|mariadb)\w{0,8}\b[^\n|;&]{0,200}? -p|redis-cli\b[^\n|;&]{0,200}? -a |sshpass -p ?|curl\b[^\n|;&]{0,200}? (?:-u|--user) ["']?[^\s:]{1,64}:)["']?([^\s"']+)/dg;

/** A name, and what parts it from a value: `=`, `:`, `=>`, the end of an XML tag, or spaces. */
const NAME = /(?<![\w.-])(-{0,2})([A-Za-z_][\w.-]*)(\\?["']|)([ \t]{0,40}(?:=>|:=|[=:])[ \t]*|>|[ \t]+)/g;
/** What follows `name: DB_PASSWORD` in YAML, JSON or XML that lists variables. */
const THEN_VALUE = /\\?["']?,?\s{1,80}\\?["']?value\\?["']?[ \t]?[:=][ \t]?|\\?",\\?"value\\?":/y;
const LISTED_NAME = /\b(?:name|key)\\?["']?[ \t]?[:=][ \t]?\\?["']?([\w.-]+)/g;

const QUOTED = /"((?:[^"\\\n]|\\.){0,8192})"|'((?:[^'\n]|''){0,8192})'|\\"([^\n"]{0,8192})\\"/dy;
const REST = {
  line: /[^\r\n]*/y,
  word: /(?:\$\([^)\n]{0,200}\)|\{\{[^}\n]{0,200}\}\}|[^\s"'])*/y,
  parameter: /[^\s"'&]*/y,
  clause: /[^\r\n"';]*/y,
  item: /(?:\$\{[^}\n]{0,200}\}|\{\{[^}\n]{0,200}\}\}|[^\s,}])*/y,
  element: /[^<]*(?:<(?:withheld|encrypted):[^<]*)?(?=<\/)/y,
};

type Range = [start: number, end: number];

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** The value that begins at `at`: what is inside its quotes, or else as far as `rest` goes. */
function valueAt(text: string, at: number, rest: RegExp): Range {
  const quoted = matchAt(QUOTED, text, at)?.indices;
  if (quoted) return (quoted[1] ?? quoted[2] ?? quoted[3])!;
  const start = /["']/.test(text[at] ?? '') ? at + 1 : at;
  return [start, start + (matchAt(rest, text, start)?.[0].trimEnd().length ?? 0)];
}

/** The lines of a YAML block, which are those that are indented further than the line of its name. */
function blockAfter(text: string, at: number, indent: number): Range {
  const line = /\r?\n([ \t]*)([^\r\n]*)/y;
  let [start, end] = [0, 0];
  for (let match; (match = matchAt(line, text, at)) && (match[1]!.length > indent || !match[2]); at = line.lastIndex) {
    if (match[2]) [start, end] = [start || line.lastIndex - match[2].length, line.lastIndex];
  }
  return [start, end];
}

/** The value after a match of {@link NAME}. Undefined where the name is only a word in a sentence. */
function valueAfter(text: string, match: RegExpExecArray): Range | undefined {
  const [whole, dashes, , quote, separator] = match as unknown as [string, string, string, string, string];
  const at = match.index + whole.length;
  const lead = text.slice(Math.max(0, match.index - 80), match.index);
  const indent = /(?:^|\n)([ \t]*(?:(?:-|#|export|ENV)[ \t]+)?["']?)$/.exec(lead)?.[1];
  const sign = separator.trim();
  if (sign === '>') return lead.endsWith('<') ? valueAt(text, at, REST.element) : undefined;
  if (sign === '') {
    if (dashes) return text[at] === '-' ? undefined : valueAt(text, at, REST.word);
    // A line of two words, as in redis.conf. A short text of two words is more likely a phrase.
    const [start, end] = valueAt(text, at, REST.word);
    const isLine = indent !== undefined && matchAt(/["']?;?[ \t]*(\r?\n|$)/y, text, end);
    return isLine && (/^(requirepass|masterauth)/.test(whole) || (!indent.includes('#') && text.includes('\n')))
      ? [start, end]
      : undefined;
  }
  if (text[at] === '=' || (text[at] === '[' && !quote) || matchAt(/[{[]\s*["\r\n}\]]/y, text, at)) return undefined;
  if (quote) return valueAt(text, at, REST.item);
  if (indent !== undefined && !dashes && (sign !== ':' || separator !== ':' || text.includes('\n'))) {
    const header = sign === ':' && matchAt(/[|>][+-]?[ \t]*(?=\r?\n)/y, text, at);
    return header ? blockAfter(text, at + header[0].length, indent.length) : valueAt(text, at, REST.line);
  }
  if (sign === ':') return /[{,]\s*$|["']$/.test(lead) && separator !== ':' ? valueAt(text, at, REST.item) : undefined;
  return valueAt(text, at, /[?&]$/.test(lead) ? REST.parameter : /; ?$/.test(lead) ? REST.clause : REST.word);
}

function namedSpans(text: string, rule: CredentialRule, spans: Span[]): void {
  const take = (name: string, range: Range | undefined, isSetting: boolean): boolean => {
    if (!range || !isCredential(rule.verdictOn(name), text.slice(...range), isSetting)) return false;
    spans.push({ start: range[0], end: range[1], name });
    return true;
  };
  const isSuspect = (name: string): boolean => !/^(harmless|exempt)$/.test(rule.verdictOn(name));
  for (let at = 0, match; (match = matchAt(NAME, text, at));) {
    const name = match[2]!;
    at = match.index + match[0].length;
    const range = isSuspect(name) ? valueAfter(text, match) : undefined;
    if (take(name, range, match[4]!.trim() === '=' || match[1] !== '')) at = Math.max(at, range![1]);
  }
  for (let at = 0, match; (match = matchAt(LISTED_NAME, text, at));) {
    at = match.index + match[0].length;
    const link = isSuspect(match[1]!) && matchAt(THEN_VALUE, text, at);
    const range = link ? valueAt(text, at + link[0].length, REST.line) : undefined;
    if (take(match[1]!, range, true)) at = range![1];
  }
}

function decodesToPrivateKey(base64: string): boolean {
  const digits = base64.replace(/=+$/, '');
  return atob(digits.slice(0, digits.length - (digits.length % 4))).includes('PRIVATE KEY');
}

/** The credentials in a text, in no order. They may overlap. */
export function spansIn(text: string, rule: CredentialRule): Span[] {
  const spans: Span[] = [];
  const takeGroup = (pattern: RegExp, group: number, nameOf: (match: RegExpExecArray) => string): void => {
    for (const match of text.matchAll(pattern)) {
      const [start, end] = match.indices![group]!;
      if (!isReference(match[group]!)) spans.push({ start, end, name: nameOf(match) });
    }
  };
  if (text.includes('@')) {
    takeGroup(URL_PASSWORD, 2, ([, user]) => `password of ${user}`);
    if (/@(tcp|unix)\(/.test(text)) takeGroup(DSN_PASSWORD, 2, ([, user]) => `password of ${user}`);
  }
  if (/[=:> \t]/.test(text) && rule.mayBeNamedIn(text)) namedSpans(text, rule, spans);
  if (text.includes(' -')) takeGroup(SHORT_FLAG, 1, () => 'password');
  if (FORM_HINT.test(text)) for (const [name, form] of Object.entries(FORMS)) takeGroup(form, 1, () => name);
  if (text.includes('LS0tLS1CRUdJTi')) {
    for (const { 0: encoded, index: start } of text.matchAll(ENCODED_PEM)) {
      if (decodesToPrivateKey(encoded)) spans.push({ start, end: start + encoded.length, name: 'private key' });
    }
  }
  if (text.includes('<')) {
    for (const { 0: found, index: start } of text.matchAll(PLACEHOLDER)) {
      spans.push({ start, end: start + found.length, name: '' });
    }
  }
  return spans;
}

/** The spans in order, with those that overlap joined. */
export function joined(spans: Span[]): Span[] {
  const result: Span[] = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    const last = result.at(-1);
    if (last && span.start < last.end) last.end = Math.max(last.end, span.end);
    else result.push({ ...span });
  }
  return result;
}
