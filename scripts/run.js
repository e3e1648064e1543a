// Runs the named tasks in order: `node scripts/run.js install build`.
import { build, buildIfStale, typecheck } from './build.js';
import { install } from './install.js';
import { orExit } from './project.js';

const tasks = { install, build, buildIfStale, typecheck };

await orExit(async () => {
  for (const name of process.argv.slice(2)) {
    if (!Object.hasOwn(tasks, name)) throw new Error(`No task "${name}". There are: ${Object.keys(tasks).join(', ')}.`);
    await tasks[name]();
  }
});
