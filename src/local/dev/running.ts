import { readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { lockHolder } from '../system/lock.ts';
import { readDevKeyring } from './keyring.ts';

// Nearly every command loads this module, so it imports nothing heavy.

/** What other commands need in order to use a running `annals dev`. */
export interface RunningDev {
  pid: number;
  /** RFC 3339. */
  startedAt: string;
  /** The registry's etcd. */
  endpoints: string[];
  /** The registry's prefix, if `annals dev` was given one. */
  prefix?: string;
  /** The mirrored cluster's kubeconfig, in the form of KUBECONFIG. Absent if it is the user's default one. */
  kubeconfig?: string;
  context: string;
  /** The file that holds the registry's keyring. */
  keyringFile?: string;
  /** The gateway's address, if one is served. */
  url?: string;
}

/** The directory in which the command line keeps its user's data. */
export function annalsHome(): string {
  return process.env.ANNALS_HOME || join(homedir(), '.annals');
}

/** The directory that holds one data directory for each mirrored cluster. */
export function devRoot(home: string = annalsHome()): string {
  return resolve(home, 'dev');
}

/** The lock that a dev environment holds on its data for as long as it runs. */
export function lockOf(dataDir: string): string {
  return join(dataDir, 'lock');
}

function announcementOf(dataDir: string): string {
  return join(dataDir, 'running.json');
}

/** The running `annals dev` that started last, among those that mirror `context` if one is given. */
export async function findRunningDev(
  options: { context?: string; home?: string } = {},
): Promise<RunningDev | undefined> {
  return (await findAllRunning(options.home))
    .filter((dev) => options.context === undefined || dev.context === options.context)
    .sort((a, b) => Date.parse(b.startedAt) - Date.parse(a.startedAt))[0];
}

/** The keyring of the running `annals dev` whose etcd is at these comma-separated endpoints, in any spelling. */
export async function findDevKeyring(endpoints: string): Promise<string | undefined> {
  const addressOf = (endpoint: string): string =>
    endpoint
      .trim()
      .replaceAll(/^http:\/\/|\/$/g, '')
      .replace(/^localhost:/, '127.0.0.1:');
  const named = endpoints.split(',').map(addressOf);
  const dev = (await findAllRunning()).find((one) =>
    named.every((address) => one.endpoints.map(addressOf).includes(address)),
  );
  return readDevKeyring(dev?.keyringFile);
}

/** Every running `annals dev`. */
export async function findAllRunning(home?: string): Promise<RunningDev[]> {
  const root = devRoot(home);
  const names = await readdir(root).catch(() => []);
  const announced = await Promise.all(names.map((name) => readAnnouncement(join(root, name))));
  return announced.filter((dev) => dev !== undefined);
}

export async function writeAnnouncement(dataDir: string, dev: RunningDev): Promise<void> {
  const path = announcementOf(dataDir);
  await writeFile(`${path}.new`, `${JSON.stringify(dev, undefined, 2)}\n`);
  await rename(`${path}.new`, path);
}

export async function withdrawAnnouncement(dataDir: string): Promise<void> {
  await rm(announcementOf(dataDir), { force: true });
}

/** A crash leaves the file behind, so the file counts only while the process that wrote it holds the lock. */
async function readAnnouncement(dataDir: string): Promise<RunningDev | undefined> {
  try {
    const dev = JSON.parse(await readFile(announcementOf(dataDir), 'utf8')) as RunningDev;
    const isRunning = Array.isArray(dev.endpoints) && dev.pid > 0 && dev.pid === (await lockHolder(lockOf(dataDir)));
    return isRunning ? dev : undefined;
  } catch {
    return undefined;
  }
}
