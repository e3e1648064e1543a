import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readJson, root, runTool } from './project.js';

/** Installs the locked dependencies, unless they are there already. */
export function install() {
  checkNodeVersion();
  if (isInstalled()) return;
  console.error('Installing dependencies');
  const command = existsSync(join(root, 'node_modules')) ? ['install', '--no-save'] : ['ci'];
  // No dependency needs its install script, and our own `prepare` would build whether or not that is wanted.
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  runTool('npm', [...command, ...flags], 'npm could not install the dependencies. Check the network, then try again.');
}

function checkNodeVersion() {
  const oldest = readJson('package.json').engines.node.replace('>=', '');
  if (process.versions.node.localeCompare(oldest, 'en', { numeric: true }) < 0) {
    throw new Error(`Annals needs Node ${oldest} or later, and this is ${process.versions.node}. See nodejs.org.`);
  }
}

/** npm lists what it has installed in a lock file of its own, written last. */
function isInstalled() {
  const installed = readJson('node_modules/.package-lock.json')?.packages ?? {};
  const locked = readJson('package-lock.json')?.packages;
  if (!locked) throw new Error('package-lock.json is missing or damaged. Restore it from git.');
  return Object.entries(locked).every(
    ([path, { version, optional, devOptional }]) =>
      path === '' || installed[path]?.version === version || ((optional || devOptional) && !installed[path]),
  );
}
