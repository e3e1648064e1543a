import { once } from 'node:events';
import { mkdir, symlink } from 'node:fs/promises';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pathDirectories, searchIn } from '../../src/local/binaries/search.ts';

type Answer = string | Buffer | ((response: ServerResponse) => void);

/** A download mirror on loopback. `files` are keyed by their official address; anything else is not found. */
export async function startReleaseServer(files: Record<string, Answer> = {}) {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    const official = `https:/${request.url}`;
    requests.push(official);
    const answer = files[official];
    if (typeof answer === 'function') answer(response);
    else if (answer === undefined) response.writeHead(404).end();
    else response.end(answer);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    requests,
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections();
    },
  };
}

/** Makes a directory, to be used as PATH, with these programs alone: paths, or names on the present PATH. */
export async function directoryOfPrograms(directory: string, programs: string[]) {
  await mkdir(directory, { recursive: true });
  for (const program of programs) {
    const path = (await searchIn(pathDirectories(process.env), program))!;
    await symlink(path, join(directory, program.split('/').at(-1)!));
  }
  return directory;
}
