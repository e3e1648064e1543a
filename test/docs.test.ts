// The TypeScript blocks of README.md and of every page under docs. A block fenced as `ts` is type-checked and run
// against etcd, one fenced as `ts check` is only type-checked, and `ts fragment` is neither. `// => TEXT` states a line
// that is printed. The pages' links are checked here too.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { generateKey } from 'annals';
import { build } from 'esbuild';
import { beforeAll, expect, inject } from 'vitest';
import { Child } from './support/child.ts';
import { isolated } from './support/cli.ts';
import { test } from './support/registry.ts';
import { typeCheck } from './support/type-check.ts';

const root = fileURLToPath(new URL('..', import.meta.url));
const directory = join(inject('runDirectory'), 'docs');
const LOCAL_ETCD = /(['"`])http:\/\/(?:127\.0\.0\.1|localhost):2379\1/g;

function blocksOf(page: string) {
  const text = readFileSync(join(root, page), 'utf8');
  return [...text.matchAll(/^( *)```(?:ts|typescript)\b(.*)\n([^]*?)^\1```/gm)].map((match) => {
    const line = text.slice(0, match.index).split('\n').length;
    const name = `${page.replaceAll(/[/\\]/g, '-')}-${line}`;
    // Padded, so that a line number in an error is the page's.
    return { place: `${page}:${line}`, name, mark: match[2].trim(), code: '\n'.repeat(line) + match[3] };
  });
}

const pages = [
  'README.md',
  ...readdirSync(join(root, 'docs'), { recursive: true, encoding: 'utf8' }).map((name) => `docs/${name}`),
];
const blocks = pages.filter((page) => page.endsWith('.md')).flatMap(blocksOf);
const compiled = blocks.filter(({ mark }) => mark !== 'fragment');
const programs = blocks.filter(({ mark }) => mark === '');

beforeAll(async () => {
  await mkdir(directory, { recursive: true });
  for (const { name, code } of compiled) {
    await writeFile(
      join(directory, `${name}.ts`),
      `${code.replace(LOCAL_ETCD, 'process.env.ANNALS_ENDPOINTS!')}export {};`,
    );
  }
  const config = {
    extends: join(root, 'test/tsconfig.json'),
    compilerOptions: { declaration: false },
    include: ['*.ts', join(root, 'examples')],
  };
  await writeFile(join(directory, 'tsconfig.json'), JSON.stringify(config));
  // Bundled together, which costs far less than compiling the library for each.
  await build({
    entryPoints: programs.map(({ name }) => join(directory, `${name}.ts`)),
    tsconfig: join(directory, 'tsconfig.json'),
    outdir: join(directory, 'built'),
    bundle: true,
    splitting: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20',
  });
});

test('every link within the repository leads to a file, and to a heading if it names one', () => {
  const proseOf = (file: string) => readFileSync(file, 'utf8').replaceAll(/^( *)```[^]*?^\1```/gm, '');
  const anchorsOf = (file: string) =>
    [...proseOf(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = [...pages, 'CHANGELOG.md', 'CONTRIBUTING.md']
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      [...proseOf(join(root, page)).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(
        ([link, path, anchor]) => ({
          place: `${page}: ${link}`,
          file: path ? join(root, dirname(page), path) : join(root, page),
          anchor,
        }),
      ),
    );
  const broken = links.filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)));
  expect(links.length).toBeGreaterThan(0);
  expect(broken.map(({ place }) => place)).toEqual([]);
});

test('every block is a program, or is marked as check or fragment', () => {
  expect(programs.length).toBeGreaterThan(0);
  expect(blocks.filter(({ mark }) => !['', 'check', 'fragment'].includes(mark)).map(({ place }) => place)).toEqual([]);
});

test('the blocks and the examples pass the type checker', async () => {
  const examples = readdirSync(join(root, 'examples')).filter((name) => name.endsWith('.ts'));
  const checked = await typeCheck(['--project', directory]);
  const wanted = [...compiled.map(({ name }) => `${name}.ts`), ...examples];
  expect(wanted.filter((name) => !checked.includes(name))).toEqual([]);
});

test.for(programs)('$place runs, prints what it says and exits', async ({ name, code }, { etcd, prefix }) => {
  const env = { ANNALS_ENDPOINTS: etcd.endpoints[0], ANNALS_PREFIX: prefix, ANNALS_KEYRING: generateKey() };
  await using child = new Child(process.execPath, [join(directory, 'built', `${name}.js`)], isolated({ env }));
  const outcome = await child.exited;
  expect(outcome, 'A block that cannot run here is fenced as `ts check` or `ts fragment`').toMatchObject({
    code: 0,
    stderr: '',
  });
  const promised = [...code.matchAll(/\/\/ => (.*)$/gm)].map((match) => match[1]);
  expect(outcome.stdout.split('\n')).toEqual(expect.arrayContaining(promised));
});
