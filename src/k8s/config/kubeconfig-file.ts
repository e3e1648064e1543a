import * as z from 'zod';
import { decodeText } from '../../text/bytes.ts';
import { type FieldPath, formatPath, InputError } from '../../text/index.ts';
import { AS_KUBECONFIG, parseDocuments } from '../../text/yaml/index.ts';

// The fields and types are those that kubectl decodes. Like kubectl, this ignores other fields, takes an empty field
// for an absent one, and refuses a field of the wrong type anywhere in the file.

function optional<T extends z.ZodType>(schema: T): z.ZodOptional<z.ZodType<z.output<T> | undefined>> {
  return z.preprocess((value) => value ?? undefined, schema.optional()).optional();
}

const string = z.string('This must be text. Put it in quotes.');
const text = optional(string);
const texts = optional(z.array(string));
const flag = optional(z.boolean('This must be true or false, without quotes.'));
const lenientBase64 = string.refine((data) => z.base64().safeParse(data.replaceAll(/[\r\n]/g, '')).success, {
  error: 'This is not base64. Encode it, or name a file with the field that lacks -data.',
});
const pem = optional(lenientBase64.transform((data) => Buffer.from(data, 'base64').toString()));
const name = text.transform((given) => given ?? '');

const context = z.object({ cluster: text, user: text, namespace: text });

const cluster = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': pem,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: optional(z.array(z.object({ name, extension: z.unknown().optional() }))),
});

const exec = z.object({
  command: name,
  apiVersion: text,
  args: texts,
  env: optional(z.array(z.object({ name, value: name }))),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const user = z.object({
  'client-certificate': text,
  'client-certificate-data': pem,
  'client-key': text,
  'client-key-data': pem,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  exec: optional(exec),
  'auth-provider': optional(z.object({ name, config: optional(z.record(z.string(), name)) })),
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': optional(z.record(z.string(), z.array(string))),
});

const file = z.object(
  {
    apiVersion: optional(z.enum(['v1', ''], 'A kubeconfig has the version v1.')),
    kind: optional(z.enum(['Config', ''], 'A kubeconfig has the kind Config.')),
    'current-context': text,
    contexts: optional(z.array(z.object({ name, context: optional(context) }))),
    clusters: optional(z.array(z.object({ name, cluster: optional(cluster) }))),
    users: optional(z.array(z.object({ name, user: optional(user) }))),
  },
  'This is not a kubeconfig, which is a mapping of clusters, users and contexts.',
);

/** What each kind of entry holds. Certificates and keys are PEM text. */
export interface Sections {
  context: z.output<typeof context>;
  cluster: z.output<typeof cluster>;
  user: z.output<typeof user>;
}

/** An entry of a kubeconfig. */
export interface KubeconfigEntry<S extends keyof Sections> {
  fields: Sections[S];
  /** The file that defines the entry. */
  path: string;
  /** Makes an error that points at one of the entry's fields. */
  fault: (field: FieldPath, message: string) => InputError;
}

/** One kubeconfig file. */
export interface Kubeconfig {
  path: string;
  currentContext: string | undefined;
  entries: { [S in keyof Sections]: Map<string, KubeconfigEntry<S>> };
}

/** Reads the bytes of the kubeconfig at `path`. An error names line and field, and never quotes a value. */
export function parseKubeconfig(bytes: Uint8Array, path: string): Kubeconfig {
  const [document] = parseDocuments(decodeText(bytes, path), path, { meaning: AS_KUBECONFIG });
  const fault = (field: FieldPath, message: string): InputError =>
    new InputError([{ file: path, line: document?.lineOf(field), field: formatPath(field), message }]);
  const { data, error } = file.safeParse(document?.value ?? {}, { jitless: true });
  if (error) throw fault(error.issues[0]!.path as FieldPath, error.issues[0]!.message);

  function byName<S extends keyof Sections>(
    section: S,
    list: ({ name: string } & { [Field in S]?: Sections[S] | undefined })[] = [],
  ): Map<string, KubeconfigEntry<S>> {
    const entries = new Map<string, KubeconfigEntry<S>>();
    for (const [index, item] of list.entries()) {
      const place = [`${section}s`, index];
      if (entries.has(item.name)) throw fault([...place, 'name'], `An earlier ${section} has this name. Remove one.`);
      const fields = (item[section] ?? {}) as Sections[S];
      entries.set(item.name, { fields, path, fault: (field, why) => fault([...place, section, ...field], why) });
    }
    return entries;
  }

  const entries = {
    context: byName('context', data.contexts),
    cluster: byName('cluster', data.clusters),
    user: byName('user', data.users),
  };
  return { path, currentContext: data['current-context'], entries };
}
