import type { CredentialRule, Verdict } from './names.ts';
import { hasPlaceholder, isPlaceholder } from './placeholders.ts';
import { joined, type Span, spansIn } from './text.ts';
import { isCredential, readsAsWords } from './values.ts';

type Fields = Record<string, unknown>;
type Step = string | number;

/** A credential in an object: all or a part of one string. A placeholder counts as the credential that it stands for. */
export interface Credential extends Span {
  /** The field names and list indexes that lead to the string. */
  path: Step[];
  /** That path for people, as `spec.containers[web].env[DB_PASSWORD].value`. It holds no index, which might shift. */
  field: string;
  value: string;
}

/** A string of an object, and the credentials that are known in it so far. */
interface Text {
  path: Step[];
  text: string;
  spans: Span[];
}

/** Fields that identify things. Keys and relations are made of them. */
const IDENTIFIERS = new Set(['apiVersion', 'kind', 'name', 'namespace', 'uid', 'image', 'imageID', 'resourceVersion']);
/** Maps whose entries are settings, named by their users. */
const SETTINGS = new Set(['data', 'binaryData', 'stringData', 'env']);
/** Annotations in which tools keep a copy of the whole object, some of them compressed. */
export const COPIES: RegExp = /(last-applied(-configuration)?|\/applied|\/original)$/;
/** A shorter value turns up in unrelated text by chance. */
export const SHORTEST_RECOGNISED = 6;
/** The search for repeats reads the object once for each value, so it is made for no more than these. */
const MOST_SOUGHT = 200;
/** No shorter text holds a credential along with what gives it away. */
const SHORTEST_TELLING = 5;

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The name that a pair such as `{ name: 'DB_PASSWORD', value: '…' }` gives its value. */
function nameInPair({ name, key }: Fields): string | undefined {
  return typeof name === 'string' ? name : typeof key === 'string' ? key : undefined;
}

/** Visits every string of an object that is not an identifier or exempt, with the name that it goes by. */
class Walk {
  readonly path: Step[] = [];
  readonly #rule: CredentialRule;
  readonly #visit: (text: string, name: string, verdict: Verdict, isSetting: boolean) => void;

  constructor(rule: CredentialRule, visit: (text: string, name: string, verdict: Verdict, isSetting: boolean) => void) {
    this.#rule = rule;
    this.#visit = visit;
  }

  over(value: unknown, name = '', isSetting = false, verdict = this.#rule.verdictOn(name)): void {
    if (verdict === 'exempt') return;
    if (typeof value === 'string') this.#visit(value, name, verdict, isSetting);
    else if (Array.isArray(value)) this.#items(value, name, isSetting, verdict);
    else if (isFields(value)) this.#fields(value, name, verdict);
  }

  #items(items: unknown[], name: string, isSetting: boolean, verdict: Verdict): void {
    for (let index = 0; index < items.length; index++) {
      const item = items[index];
      this.path.push(index);
      const flag = typeof item === 'string' ? flagBefore(items, index) : undefined;
      if (flag) this.over(item, flag, true);
      else this.over(item, name, isSetting, verdict);
      this.path.pop();
    }
  }

  #fields(fields: Fields, name: string, verdict: Verdict): void {
    const isSettings = SETTINGS.has(name);
    // Under `passwords`, each field is somebody's. Under `password`, the fields say where to find it.
    const isInherited = verdict === 'added' || (verdict === 'password' && name.endsWith('s'));
    for (const field in fields) {
      const value = fields[field];
      if (typeof value !== 'string' && typeof value !== 'object') continue;
      if (typeof value === 'string' && !isSettings && IDENTIFIERS.has(field)) continue;
      // A CRD's schema describes credentials, and holds none.
      if (field === 'openAPIV3Schema') continue;
      this.path.push(field);
      if (field === 'value' && !isSettings) this.over(value, nameInPair(fields) ?? name, true);
      else if (fields.kind === 'Secret' && SETTINGS.has(field)) this.over(value, field, true, 'added');
      else if (isInherited && this.#rule.verdictOn(field) !== 'exempt') this.over(value, field, true, verdict);
      else if (isReferenceField(fields, field, name)) this.over(value, field, false, 'harmless');
      else this.over(value, field, isSettings);
      this.path.pop();
    }
  }
}

/** A `key` beside these, or in a field named `…Ref`, selects something, however it reads. */
function isReferenceField(fields: Fields, field: string, parent: string): boolean {
  if (field === 'secretKey') return 'remoteRef' in fields || 'secretName' in fields;
  if (field !== 'key') return false;
  return parent.endsWith('Ref') || ['operator', 'effect', 'path', 'name', 'value'].some((other) => other in fields);
}

/** The name of the flag whose argument an item is, as in `['--password', '…']`. */
function flagBefore(items: unknown[], index: number): string | undefined {
  const before = items[index - 1];
  if (typeof before !== 'string' || !before.startsWith('-') || /^--?[a-z][a-z-]*(=|$)/.test(items[index] as string))
    return undefined;
  if (before === '-a' && items.includes('redis-cli')) return 'password';
  return /^--?([\w.-]+)$/.exec(before)?.[1];
}

function parsed(text: string): unknown {
  try {
    // Only strings are looked at, so it does not matter that large numbers are rounded.
    return /^\s*[{[]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

function spansOf(text: string, name: string, verdict: Verdict, isSetting: boolean, rule: CredentialRule): Span[] {
  const whole = (): Span[] => [{ start: 0, end: text.length, name }];
  if (isCredential(verdict, text, isSetting) && (verdict !== 'key' || !isAboutFile(name, text))) return whole();
  if (text.length < SHORTEST_TELLING) return [];
  const spans = spansIn(text, rule);
  if (!rule.mayBeNamedIn(text)) return spans;
  // JSON is also read as such. If that shows a credential which has no plain spelling in the text, all of it is hidden.
  const inner = findCredentials(parsed(text), rule);
  if (inner.length === 0) return spans;
  const found = new Set(spans.map(({ start, end }) => text.slice(start, end)));
  const isCovered = ({ value }: Credential): boolean => found.has(value) || found.has(escaped(value));
  return !COPIES.test(name) && inner.every(isCovered) ? spans : whole();
}

/** A file such as `token-service.yaml` is named for its subject. It is searched like any other text. */
function isAboutFile(name: string, text: string): boolean {
  return /\.\w+$/.test(name) && text.trim().includes('\n');
}

function escaped(value: string): string {
  return JSON.stringify(value).slice(1, -1);
}

/** Adds the places where the credentials that were found are repeated. */
function addRepeats(object: unknown, rule: CredentialRule, texts: Map<string, Text>): void {
  const values = [...texts.values()]
    .flatMap(({ text, spans }) => spans.map(({ start, end }) => text.slice(start, end).trim()))
    .filter((value) => value.length >= SHORTEST_RECOGNISED && !isPlaceholder(value));
  const sought = [...new Set(values)].slice(0, MOST_SOUGHT).map((value) => ({
    spellings: [...new Set([value, escaped(value)])],
    // The password `postgres` is also a user, a database and a host, and hiding those would give it away.
    isWord: readsAsWords(value) && !/[ ._/-]/.test(value),
  }));
  const walk = new Walk(rule, (text, name) => {
    const isNote = walk.path.at(-2) === 'annotations' || name === 'message';
    const spans: Span[] = [];
    if (isNote && COPIES.test(name)) spans.push({ start: 0, end: text.length, name });
    for (const { spellings, isWord } of sought) {
      for (const value of isNote || !isWord ? spellings : []) {
        for (let start = text.indexOf(value); start !== -1; start = text.indexOf(value, start + value.length)) {
          spans.push({ start, end: start + value.length, name: '' });
        }
      }
    }
    if (spans.length === 0) return;
    const id = JSON.stringify(walk.path);
    texts.set(id, { path: [...walk.path], text, spans: [...(texts.get(id)?.spans ?? []), ...spans] });
  });
  walk.over(object);
}

function fieldOf(object: unknown, path: readonly Step[]): string {
  let [field, value] = ['', object];
  for (const step of path) {
    value = (value as Fields)[step];
    if (typeof step === 'number') field += `[${(isFields(value) && nameInPair(value)) || ''}]`;
    else field += /^[\w-]+$/.test(step) ? `${field && '.'}${step}` : `[${JSON.stringify(step)}]`;
  }
  return field;
}

/** The credentials in a Kubernetes object. Those of one string are adjacent, in order, and do not overlap. */
export function findCredentials(object: unknown, rule: CredentialRule): Credential[] {
  const texts = new Map<string, Text>();
  const walk = new Walk(rule, (text, name, verdict, isSetting) => {
    const spans = spansOf(text, name, verdict, isSetting, rule);
    if (spans.length > 0) texts.set(JSON.stringify(walk.path), { path: [...walk.path], text, spans });
  });
  walk.over(object);
  if (texts.size === 0) return [];
  addRepeats(object, rule, texts);
  return [...texts.values()].flatMap(({ path, text, spans }) => {
    const field = fieldOf(object, path);
    return joined(spans).map((span) => ({ ...span, path, field, value: text.slice(span.start, span.end) }));
  });
}

/** The fields of an object that hold a placeholder, wherever they are. Such an object must not be sent to a cluster. */
export function withheldFields(object: unknown): string[] {
  const fields = new Set<string>();
  const look = (value: unknown, path: Step[]): void => {
    if (typeof value === 'string' && hasPlaceholder(value)) fields.add(fieldOf(object, path));
    if (typeof value !== 'object' || value === null) return;
    for (const [name, part] of Object.entries(value)) look(part, [...path, Array.isArray(value) ? Number(name) : name]);
  };
  look(object, []);
  return [...fields];
}
