// A module hook that prints the URL of each module that is imported.
import { writeSync } from 'node:fs';

export function load(url, context, nextLoad) {
  writeSync(1, `${url}\n`);
  return nextLoad(url, context);
}
