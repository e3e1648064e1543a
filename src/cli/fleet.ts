import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { AnnalsError } from '../errors/index.ts';
import type { ConnectOptions, Registry } from '../store/index.ts';
import { CLUSTER_NAME, inCluster } from '../store/internal.ts';
import { readText } from '../sync/manifests/text.ts';
import { parseDocuments } from '../text/yaml/index.ts';
import { usageError } from './exit.ts';
import type { Invocation } from './invocation.ts';

/** The flags that `fleetOptions` declares. */
export interface FleetFlags {
  cluster?: string[];
  fleet?: string;
}

/** One cluster of a fleet, and how to reach its registry. */
export interface FleetMember {
  name: string;
  /** What is left out comes from the global flags and the environment. */
  connection: ConnectOptions;
}

const text = z.string().min(1);
const memberSchema = z.strictObject({
  name: z.union([text, z.int().transform(String)], { error: 'Give the cluster a name' }),
  endpoints: z.union([text, z.array(text).min(1)], { error: "Give etcd's client URLs" }),
  prefix: text.default('/annals'),
  caFile: text.optional(),
  certFile: text.optional(),
  keyFile: text.optional(),
  serverName: text.optional(),
  username: text.optional(),
  passwordFile: text.optional(),
  keyringFile: text.optional(),
});

/** The clusters that the flags name. Undefined if they name none. */
export async function readFleet({ cluster, fleet }: FleetFlags): Promise<FleetMember[] | undefined> {
  const members = fleet === undefined ? cluster?.map(memberOfFlag) : await membersInFile(fleet);
  if (members) checkMembers(members, fleet ?? '--cluster');
  return members;
}

/** Connects to a cluster's registry until the command ends. A failure names the cluster. */
export function connectMember(cli: Invocation, member: FleetMember, options: ConnectOptions = {}): Promise<Registry> {
  return inCluster(member.name, () => cli.connect({ ...options, ...member.connection }));
}

function memberOfFlag(flag: string): FleetMember {
  const [, name, prefix] = /^([^=]+)=(.+)$/.exec(flag) ?? [];
  if (name === undefined) throw usageError(`--cluster takes NAME=PREFIX, such as prod=/fleet/prod, not ${flag}.`);
  return { name, connection: { prefix } };
}

async function membersInFile(file: string): Promise<FleetMember[]> {
  const { name: source, text: content } = await readText(file);
  const listed = parseDocuments(content, source).flatMap(({ value }) => value);
  if (listed.length === 0) throw usageError(`${source} lists no cluster. Give a list of { name, endpoints, prefix }.`);
  const contentOf = async (path: string | undefined): Promise<string | undefined> =>
    path && (await readText(resolve(dirname(file), path))).text;
  const members: FleetMember[] = [];
  for (const [index, item] of listed.entries()) {
    const { data, error } = memberSchema.safeParse(item);
    if (error) {
      const issues = error.issues.map(({ path, message }) => [...path, message].join(': '));
      throw new AnnalsError('INVALID', `${source}, cluster ${index + 1}: ${issues.join('; ')}.`);
    }
    const { name, endpoints, prefix, serverName, username } = data;
    const files = [data.caFile, data.certFile, data.keyFile, data.passwordFile, data.keyringFile];
    const [ca, cert, key, password = '', keyring] = await Promise.all(files.map(contentOf));
    const connection: ConnectOptions = {
      endpoints,
      prefix,
      ...((ca ?? cert ?? key ?? serverName) && { tls: { ca, cert, key, serverName } }),
      ...(username && { auth: { username, password: password.replace(/\r?\n$/, '') } }),
      ...(keyring && { keyring }),
    };
    members.push({ name, connection });
  }
  return members;
}

function checkMembers(members: readonly FleetMember[], source: string): void {
  const places = new Map<string, string>();
  for (const [index, { name, connection }] of members.entries()) {
    if (!CLUSTER_NAME.test(name)) {
      throw usageError(`${source}: the name ${JSON.stringify(name)} may hold only letters, digits, ".", "_" and "-".`);
    }
    if (members.findIndex((other) => other.name === name) < index) throw usageError(`${source} names ${name} twice.`);
    const place = JSON.stringify([[connection.endpoints].flat(), connection.prefix?.replace(/\/$/, '')]);
    const twin = places.get(place);
    if (twin) throw usageError(`${source} gives ${twin} and ${name} the same registry, which would count twice.`);
    places.set(place, name);
  }
}
