import { type Fields, isFields } from '../../text/index.ts';
import type { CredentialRule, NameVerdict } from './names.ts';
import { nameInPair, type PathStep } from './places.ts';

/** Receives a string, its name, and whether it is a setting: a variable, an argument or an entry. */
type Visit = (text: string, name: string, verdict: NameVerdict, isSetting: boolean) => void;

/** A depth that is well within the call stack, and more than a record may have. */
const DEEPEST = 500;
/** Fields that identify things. Keys and relations are made of them. */
const IDENTIFIERS = new Set(['apiVersion', 'kind', 'name', 'namespace', 'uid', 'image', 'imageID', 'resourceVersion']);
/** Maps whose entries are settings, named by their users. */
const SETTINGS = new Set(['data', 'binaryData', 'stringData', 'env']);

/** Whether a field such as `key` selects an entry, as in a `secretKeyRef` or a toleration, and so holds no secret. */
function isSelecting(fields: Fields, field: string, parent: string): boolean {
  if (field === 'secretKey') return 'remoteRef' in fields;
  if (field !== 'key') return false;
  return parent.endsWith('Ref') || ['operator', 'effect', 'path', 'name', 'value'].some((other) => other in fields);
}

/** The name of the flag whose argument an item is, as in `['--password', '…']`. */
function flagBefore(items: unknown[], index: number): string | undefined {
  const [before, item] = [items[index - 1], items[index] as string];
  if (typeof before !== 'string' || !before.startsWith('-') || /^--?[a-z][a-z.-]*(=|$)/.test(item)) return undefined;
  if (before === '-a' && items[0] === 'redis-cli') return 'password';
  return /^--?([\w.-]+)$/.exec(before)?.[1];
}

/** Visits every string of an object that is neither an identifier nor exempt. */
export class Walk {
  /** Where the string that is being visited lies. */
  readonly path: PathStep[] = [];
  readonly #rule: CredentialRule;
  readonly #visit: Visit;

  constructor(rule: CredentialRule, visit: Visit) {
    this.#rule = rule;
    this.#visit = visit;
  }

  over(value: unknown, name = '', isSetting = false, verdict: NameVerdict = this.#rule.verdictOn(name)): void {
    if (verdict === 'exempt') return;
    if (this.path.length > DEEPEST) throw new RangeError('The object is nested too deeply.');
    if (typeof value === 'string') this.#visit(value, name, verdict, isSetting);
    else if (Array.isArray(value)) this.#items(value, name, isSetting, verdict);
    else if (isFields(value)) this.#fields(value, name, verdict);
  }

  #items(items: unknown[], name: string, isSetting: boolean, verdict: NameVerdict): void {
    for (let index = 0; index < items.length; index++) {
      const item = items[index];
      const flag = typeof item === 'string' ? flagBefore(items, index) : undefined;
      this.path.push(index);
      if (flag) this.over(item, flag, true);
      else this.over(item, name, isSetting, verdict);
      this.path.pop();
    }
  }

  #fields(fields: Fields, name: string, verdict: NameVerdict): void {
    const areSettings = SETTINGS.has(name) && this.path.at(-1) === name;
    // Under `passwords`, every field holds a password. Under `password`, the fields only say where to find it.
    const isInherited = verdict === 'added' || (verdict === 'password' && name.endsWith('s'));
    for (const field in fields) {
      const value = fields[field];
      if (typeof value === 'string' ? !areSettings && IDENTIFIERS.has(field) : typeof value !== 'object') continue;
      // A CRD's schema describes credentials, and holds none.
      if (field === 'openAPIV3Schema') continue;
      this.path.push(field);
      if (isInherited && this.#rule.verdictOn(field) !== 'exempt') this.over(value, field, true, verdict);
      else if (field === 'value' && !areSettings) this.over(value, nameInPair(fields) ?? name, true);
      else if (SETTINGS.has(field) && fields.kind === 'Secret') this.over(value, field, true, 'added');
      else if (!areSettings && isSelecting(fields, field, name)) this.over(value, field, false, 'harmless');
      else this.over(value, field, areSettings);
      this.path.pop();
    }
  }
}
