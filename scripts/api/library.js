import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { readJson, root } from '../project.js';
import { createExtractor } from './extractor.js';

/**
 * What public signatures may mention although it cannot be imported: schemas and collections, whose types are read with
 * `typeof`, and the steps by which other types are computed. No program needs to name them.
 */
const HELPERS = new Set(
  `objectSchema namespaceSchema serviceSchema workloadSchema podSchema releaseSchema resourceSpec resourceStatus
  configSpec instances podManifests volumeManifests routeManifests
  Part Names Full Leading Rest BuiltIn KeyOf FilterOf Value Under Member`.split(/\s+/),
);

const entryPoints = Object.entries(readJson('package.json').exports)
  .filter(([, target]) => target.types)
  .map(([subpath, target]) => ({
    specifier: subpath.replace('.', 'annals'),
    types: join(root, target.types),
    code: join(root, target.default),
  }));

/** The signatures of each entry point as built into dist, by report name, and what is wrong with them. */
export async function describeLibrary(scratch) {
  // One entry point may mention the types of another, so a missing export shows only in a module that has them all.
  const all = join(scratch, 'all.d.ts');
  const namespaces = entryPoints.map(({ code }, index) => `export * as entry${index} from ${JSON.stringify(code)};`);
  writeFileSync(all, namespaces.join('\n'));
  const extract = createExtractor(all, scratch);

  const whole = extract(all, { includeForgottenExports: true });
  const faults = [...whole.errors];
  for (const [name, place] of whole.notExported) {
    if (!HELPERS.has(name)) faults.push(`${place} mentions ${name}, which no entry point exports.`);
  }
  const helpers = whole.declarations.filter((declaration) => HELPERS.has(nameOf(declaration)));
  const reports = { helpers: report('Helpers', 'Signatures mention these, but they cannot be imported.', helpers) };

  for (const { specifier, types, code } of entryPoints) {
    const { declarations } = extract(types);
    const values = Object.keys(await import(pathToFileURL(code).href)).map((name) => `\`${name}\``);
    const preface = `These exist at run time, and all else as types only: ${values.join(', ')}.`;
    reports[specifier.replace('/', '-')] = report(specifier, preface, declarations);
    faults.push(...declarations.flatMap(undocumented).map((name) => `${name} of ${specifier} has no doc comment.`));
  }
  return { reports, faults };
}

function nameOf(declaration) {
  return /^(?:export )?(?:abstract )?(?:class|const|function|interface|type) (\w+)/m.exec(declaration)?.[1];
}

/** An export and each of its methods need a doc comment. A field needs none if its name says it all. */
function undocumented(declaration) {
  const name = nameOf(declaration);
  const methods = [...declaration.matchAll(/\/\/ \(undocumented\)\n +(?:static )?(\w+)[(<]/g)];
  return [
    ...(declaration.startsWith('// @public (undocumented)') ? [name] : []),
    ...methods.map(([, method]) => `${name}.${method}`),
  ];
}

function report(title, preface, declarations) {
  const signatures = declarations.join('\n\n').replace(/^ *\/\/ (@public|\(undocumented\)).*\n/gm, '');
  return `# ${title}\n\n${preface}\n\n\`\`\`ts\n${signatures}\n\`\`\`\n`;
}
