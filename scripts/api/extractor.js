// API Extractor brings a TypeScript of its own. Ours has no compiler API, so the two meet in the .d.ts files.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { root } from '../project.js';

const NOT_EXPORTED = 'ae-forgotten-export';

/**
 * Compiles `rootFile` once, and returns a function that describes any declaration file that it reaches: the
 * `declarations`, the compiler's `errors`, and for each name that is mentioned but `notExported`, a place of mention.
 */
export function createExtractor(rootFile, scratch) {
  const compilerState = CompilerState.create(configure(rootFile, scratch));
  return (file, reportOptions) => {
    const errors = [];
    const notExported = new Map();
    Extractor.invoke(configure(file, scratch, reportOptions), {
      compilerState,
      localBuild: true,
      messageCallback(message) {
        message.handled = true;
        const text = message.formatMessageWithLocation(root);
        if (message.logLevel === 'error') errors.push(text);
        else if (message.messageId === NOT_EXPORTED) notExported.set(/"(\w+)"/.exec(text)[1], text.split(' - ')[0]);
      },
    });
    const [, code] = /^```ts\n\n([^]*?)\n\n\/\/ \(No @package/m.exec(
      readFileSync(join(scratch, 'report.api.md'), 'utf8'),
    );
    return { declarations: code.split(/\n\n(?=\/\/ @public)/), errors, notExported };
  };
}

function configure(file, scratch, reportOptions) {
  const compilerOptions = {
    module: 'nodenext',
    lib: ['es2023', 'esnext.disposable'],
    types: ['node'],
    strict: true,
    skipLibCheck: true,
  };
  const silent = { logLevel: 'none', addToApiReportFile: false };
  return ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(root, 'package.json'),
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: file,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [file] } },
      apiReport: {
        enabled: true,
        reportFileName: 'report',
        reportFolder: scratch,
        reportTempFolder: join(scratch, 'draft'),
        ...reportOptions,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: { default: silent, [NOT_EXPORTED]: { ...silent, logLevel: 'warning' } },
        tsdocMessageReporting: { default: silent },
      },
    },
  });
}
