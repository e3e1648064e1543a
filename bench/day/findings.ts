// Compares what each party was given with what it should have been given.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { figure } from '../harness.ts';
import type { Audience, Listener } from './audience.ts';
import { COMMAND } from './service.ts';
import type { Team } from './team.ts';
import type { Change, Ledger, Message } from './witnesses.ts';

export type Finding = [holds: boolean, text: string];

/** The audit policy and the webhook leave out Events and the status of nodes. Endpoints are merged from slices. */
const NEVER_NAMED = ['resource/Event', 'node/status', 'endpoint'];

function isUnder(path: string, { key }: Change): boolean {
  return path === '' || key.startsWith(`${path}/`);
}

function compare(given: readonly string[], expected: readonly string[]): Finding {
  const [got, wanted] = [new Set(given), new Set(expected)];
  const [missing, extra] = [expected.filter((id) => !got.has(id)), given.filter((id) => !wanted.has(id))];
  const repeated = given.length - got.size;
  const example = [...missing, ...extra].slice(0, 3).map((id) => `; such as ${id}`);
  return [
    expected.length > 0 && missing.length + extra.length + repeated === 0,
    `${expected.length} expected, ${missing.length} missing, ${extra.length} unexpected, ${repeated} repeated${example.join('')}`,
  ];
}

function about(subject: string, [holds, facts]: Finding): Finding {
  return [holds, `${subject}: ${facts}`];
}

export function podFinding({ changes }: Ledger, fromApiServer: readonly string[]): Finding {
  const recorded = changes.filter((change) => isUnder('pod', change)).map(({ version }) => version!);
  return about("History has the API server's changes to pods", compare(recorded, fromApiServer));
}

/** A listener goes on hearing after the ledger has been closed at revision `until`. */
export function streamFinding({ changes }: Ledger, { path, heard }: Listener, until: number): Finding {
  const given = heard.filter((id) => Number.parseInt(id, 10) <= until);
  const expected = changes.filter((change) => isUnder(path, change)).map(({ id }) => id);
  const [isComplete, facts] = compare(given, expected);
  const isInOrder = given.every((id, at) => id === expected[at]);
  return [isComplete && isInOrder, `A stream of "${path}" gave its history${isInOrder ? ' in order' : ''}: ${facts}`];
}

export function nameFindings({ changes }: Ledger, { edits }: Team): Finding[] {
  const users = new Map(changes.map(({ version, user }) => [version, user]));
  const right = edits.filter(({ version, user }) => users.get(version) === user).length;
  const nameable = changes.filter((change) => !NEVER_NAMED.some((path) => isUnder(path, change)));
  const nameless = new Map<string, number>();
  for (const { key } of nameable.filter(({ user }) => !user)) {
    const root = /^(resource\/)?[^/]+/.exec(key)![0];
    nameless.set(root, (nameless.get(root) ?? 0) + 1);
  }
  const share = nameable.filter(({ user }) => user).length / nameable.length;
  const others = [...nameless].map(([root, count]) => `${count} of ${root}`).join(', ') || 'none';
  return [
    [right > 0 && right === edits.length, `People's edits have the right name: ${right} of ${edits.length}`],
    [
      share >= 0.99,
      `At least 99% of ${nameable.length} changes have a name: ${figure(100 * share)}%; without one: ${others}`,
    ],
  ];
}

export function messageFindings({ changes }: Ledger, team: Team, messages: readonly Message[]): Finding[] {
  const byPlace = new Map(changes.map((change) => [`${change.rev} ${change.key}`, change]));
  const edited = team.edits.map(({ version }) => version);
  const told = messages
    .flatMap((message) => message.changes ?? [])
    .map(({ rev, key }) => ({ place: `${rev} ${key}`, change: byPlace.get(`${rev} ${key}`) }))
    // The installer's deletes and custom kinds are told too, but only the people's edits are known one by one.
    .filter(({ change }) => change?.user !== 'installer')
    .map(({ place, change }) => change?.version ?? place);
  const turned = (type: Message['type']): string[] =>
    messages
      .flatMap((message) => (message.type === type ? message.objects! : []))
      .map(({ object }) => object.namespace!);
  const repeated = messages.length - new Set(messages.map(({ id }) => id)).size;
  return [
    about("The receiver was told of people's edits", compare(told, edited)),
    about('It was told of each incident', compare(turned('unwell'), team.incidents)),
    about('It was told of each recovery', compare(turned('recovered'), team.incidents)),
    [repeated === 0, `No message came twice: ${repeated} of ${messages.length} did`],
  ];
}

export function sqlFinding({ changes }: Ledger, { podCounts }: Audience): Finding {
  const revisions = changes.filter((change) => isUnder('pod', change)).map(({ rev }) => rev);
  const right = podCounts.filter(
    ({ since, until, count }) => count === revisions.filter((rev) => rev > since && rev <= until).length,
  ).length;
  return [right > 0 && right === podCounts.length, `SQL's counts agree with history: ${right} of ${podCounts.length}`];
}

/** A custom kind that is installed while the mirror runs may begin with a gap. Nothing else may have one. */
export function gapFinding({ gaps }: Ledger): Finding {
  const others = gaps.filter(({ paths }) => !paths.every((path) => path.startsWith('resource/Trial.')));
  const listed = others.slice(0, 3).map(({ paths, reason }) => `; ${paths.join()}: ${reason}`);
  return [others.length === 0, `History has no gap: ${others.length} found${listed.join('')}`];
}

export async function commandFinding(args: readonly string[], env: NodeJS.ProcessEnv): Promise<Finding> {
  const child = spawn(process.execPath, [COMMAND, ...args], { env, stdio: ['ignore', 'pipe', 'pipe'] });
  const [output, errors, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return [code === 0, `annals ${args.join(' ')}: ${(output + errors).trim()}`];
}
