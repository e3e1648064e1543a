import type { Command } from 'commander';
import { duration, examples, lazily, repeated } from '../define.ts';

export function defineCrd(program: Command): void {
  const crd = program
    .command('crd')
    .summary('install, upgrade and compare CustomResourceDefinitions')
    .description('Install, upgrade and compare CustomResourceDefinitions. These commands need no registry.')
    .addHelpText(
      'after',
      examples({ 'crd diff old.yaml new.yaml': 'Check an upgrade', 'crd ensure -f new.yaml': 'Make it' }),
    );
  crd
    .command('ensure')
    .summary('create or upgrade CRDs, unless a change is breaking')
    .description('Create or upgrade CRDs, and wait until they are served. A breaking change exits 4 before any write.')
    .requiredOption('-f, --filename <path>', 'a YAML or JSON file, a folder, or - (repeatable)', repeated)
    .option('--allow-breaking', 'apply breaking changes too')
    .option('--dry-run', 'check, and write nothing')
    .option('--timeout <duration>', 'for each CRD (default: 2m)', duration)
    .addHelpText('after', examples({ 'crd ensure -f crds/': 'Install or upgrade the CRDs in a folder' }))
    .action(lazily(async () => (await import('../actions/crd.ts')).ensure));
  crd
    .command('diff')
    .summary('compare two versions of CRDs, with no cluster')
    .description('List every change between two versions of CRDs. Exit 4 if one is breaking.')
    .argument('<old>', 'a file, a folder, or -')
    .argument('<new>', 'a file, a folder, or -')
    .addHelpText('after', examples({ 'crd diff v1.5/crd.yaml v1.6/crd.yaml': 'Check an upgrade in CI' }))
    .action(lazily(async () => (await import('../actions/crd.ts')).diff));
}
