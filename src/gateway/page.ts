import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Hono } from 'hono';
import { getMimeType } from 'hono/utils/mime';
import type { Environment } from './environment.ts';
import { RequestError } from './problem.ts';

/** This relative path works both from dist/gateway and from the command line's bundle in dist/bin. */
const BUILT_PAGE = fileURLToPath(new URL('../dashboard/', import.meta.url));

/** Serves the built page from memory, so the path of a request never reaches the file system. */
export function pageRoutes(basePath: string, folder = BUILT_PAGE): Hono<Environment> {
  let files: Map<string, Buffer<ArrayBuffer>> | undefined;
  async function serve(name: string, cache: string): Promise<Response | undefined> {
    const body = (files ??= await load(folder)).get(name);
    const headers = { 'content-type': getMimeType(name) ?? 'application/octet-stream', 'cache-control': cache };
    return body && new Response(body, { headers });
  }

  return new Hono<Environment>()
    .on('GET', [basePath || '/', `${basePath}/`], (context) => {
      // The page uses relative URLs, so its own URL must end in a slash. A mount rewrites the URL, so use the original.
      const { incoming } = context.env;
      const [path = ''] = (incoming?.originalUrl ?? incoming?.url ?? context.req.path).split('?');
      if (!path.endsWith('/')) return context.redirect(`.${path.slice(path.lastIndexOf('/'))}/`);
      return serve('index.html', 'no-cache') as Promise<Response>;
    })
    .get(`${basePath}/assets/:name`, async (context) => {
      // An asset's name holds a hash of its contents.
      return (await serve(`assets/${context.req.param('name')}`, 'max-age=31536000, immutable')) ?? context.notFound();
    });
}

async function load(folder: string): Promise<Map<string, Buffer<ArrayBuffer>>> {
  try {
    const names = ['index.html', ...(await readdir(join(folder, 'assets'))).map((name) => `assets/${name}`)];
    return new Map(await Promise.all(names.map(async (name) => [name, await readFile(join(folder, name))] as const)));
  } catch (cause) {
    throw new RequestError('NOT_FOUND', 'The page has not been built. Run: npm run build', {}, { cause });
  }
}
