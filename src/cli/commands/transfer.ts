import type { Command } from 'commander';
import { examples, lazily } from '../define.ts';

export function defineExport(program: Command): void {
  program
    .command('export')
    .summary('write state and history to a file')
    .description('Write state and history as JSON Lines, the archived history too. Encrypted values stay encrypted.')
    .argument('<file>', 'the file, or - for standard output')
    .option('--after <cursor>', 'only what followed the export that ended at this cursor')
    .addHelpText(
      'after',
      examples({
        'export backup.jsonl': 'Everything',
        'export - | gzip > backup.jsonl.gz': 'Compressed',
        'export monday.jsonl --after "$CURSOR"': 'What is new since the last one',
      }),
    )
    .action(lazily(async () => (await import('../actions/export.ts')).exportTo));
}

export function defineImport(program: Command): void {
  program
    .command('import')
    .summary('fill an empty prefix from an export')
    .description(
      'Fill an empty prefix from an export. History keeps its revisions. The whole file is checked before anything is ' +
        'written. After an interruption, run it again.',
    )
    .argument('<file>', 'the file, or - for standard input')
    .addHelpText(
      'after',
      examples({
        'import backup.jsonl --prefix /restored': 'Beside the registry that it came from',
        'import - < backup.jsonl': 'From standard input',
      }),
    )
    .action(lazily(async () => (await import('../actions/import.ts')).importFrom));
}

export function defineVerify(program: Command): void {
  program
    .command('verify')
    .summary('check the journal, and that it agrees with the state')
    .description(
      "Check the journal's checksums, replay it against the state, and name each difference. Exits 1 if any. " +
        'If there is an archive, its files are read and checked too.',
    )
    .option('--repair', 'mend what can be mended, and say what')
    .addHelpText('after', examples({ verify: 'Check', 'verify --repair': 'Check and mend' }))
    .action(lazily(async () => (await import('../actions/verify.ts')).verify));
}
