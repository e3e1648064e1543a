// Runs the program and the queries of docs/spark.md in Spark, and requires DuckDB's answers. Set SPARK_HOME to use a
// Spark of your own. Otherwise conda-forge's is installed under .annals.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Registry } from 'annals';
import { expect } from 'vitest';
import { SQL_EXAMPLES } from '../../src/kinds/index.ts';
import { mergeNext } from '../../src/store/archive/keep/merge.ts';
import { Random } from '../robustness/random.ts';
import { AS_MIRROR, test } from '../sql/support.ts';
import { filesIn, manifestOf, shipFile, upkeepOf } from '../store/archive/support.ts';

const run = promisify(execFile);

async function findSpark() {
  if (process.env.SPARK_HOME) return process.env.SPARK_HOME;
  const prefix = fileURLToPath(new URL('../../.annals/spark', import.meta.url));
  const install = [
    'create',
    '--yes',
    '--prefix',
    prefix,
    '--override-channels',
    '--channel',
    'conda-forge',
    '--no-deps',
    'pyspark=4.1',
  ];
  if (!existsSync(join(prefix, 'pyspark'))) await run('micromamba', install);
  return join(prefix, 'pyspark');
}

/** Pods that restart, change, gain aliases and move, in several files that are then merged. */
async function record(registry: Registry, cluster: string, directory: string) {
  const random = new Random(cluster.length);
  const pods = Array.from({ length: 8 }, (_, at) => ({
    name: `${cluster}-${at}`,
    service: 'a',
    restarts: 0,
    label: 0,
  }));
  const pathOf = ({ name, service }) => `pod/shop/${service}/web/${name}`;
  const valueOf = ({ name, restarts, label }) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace: 'shop', uid: name, labels: { step: `${label}` } },
    status: { containerStatuses: [{ name: 'main', restartCount: restarts }] },
  });
  await registry.journal.setArchive(directory);
  for (const pod of pods) await registry.put(pathOf(pod), valueOf(pod), AS_MIRROR);
  for (let step = 1; step <= 300; step++) {
    const pod = random.pick(pods);
    const [from, action] = [pathOf(pod), random.pick(['restart', 'label', 'move', 'label and move', 'alias'])];
    if (action === 'restart') pod.restarts++;
    if (action.includes('label')) pod.label++;
    if (action.includes('move')) pod.service = `s${step}`;
    const origin = { ...AS_MIRROR.origin, cause: 'move' } as const;
    await registry.transaction((tx) => {
      if (action === 'alias')
        tx.put(pathOf({ ...pod, service: 'other' }), valueOf(pod), { origin: { ...AS_MIRROR.origin, aliasOf: from } });
      else if (from === pathOf(pod)) tx.put(from, valueOf(pod), AS_MIRROR);
      else {
        tx.delete(from, { origin: { ...origin, movedTo: pathOf(pod) } });
        tx.put(pathOf(pod), valueOf(pod), { origin: { ...origin, movedFrom: from } });
      }
    });
    if (step % 75 === 0) await shipFile(registry);
  }
  const { parts } = await upkeepOf(registry);
  await parts.committer.run({}, (archive) => mergeNext(parts, archive, true, {}));
  expect((await filesIn(directory, 'changes')).length).toBeGreaterThan((await manifestOf(registry)).files.length);
  return join(directory, 'timelines', (await readdir(join(directory, 'timelines')))[0]);
}

test("Spark gives DuckDB's answers while merged files lie beside the old ones", async ({
  open,
  prefix,
  directory,
  cache,
  ask,
}) => {
  const fleet = { prod: await open(), staging: await open({ prefix: `${prefix}-staging` }) };
  const timelines = {};
  for (const [name, registry] of Object.entries(fleet))
    timelines[name] = await record(registry, name, `${directory}-${name}`);

  const docs = await readFile(new URL('../../docs/spark.md', import.meta.url), 'utf8');
  const blocks = (language: string) =>
    [...docs.matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g'))].map(([, code]) => code);
  const [job, input, output] = ['job.py', 'input.json', 'output.json'].map((name) => join(cache, name));
  await writeFile(input, JSON.stringify({ timelines, queries: blocks('sql') }));
  await writeFile(
    job,
    `${blocks('python')[0]}
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
given = json.load(open(sys.argv[1]))
define_changes(spark, given["timelines"])
answers = [[json.loads(row) for row in spark.sql(query).toJSON().collect()] for query in given["queries"]]
json.dump(answers, open(sys.argv[2], "w"))
`,
  );
  const home = await findSpark();
  const settings = [
    'spark.ui.enabled=false',
    'spark.driver.host=127.0.0.1',
    'spark.sql.session.timeZone=UTC',
    'spark.sql.shuffle.partitions=2',
  ];
  const env = { ...process.env, SPARK_HOME: home, SPARK_LOCAL_IP: '127.0.0.1', PYSPARK_PYTHON: 'python3' };
  const options = ['--master', 'local[2]', ...settings.flatMap((setting) => ['--conf', setting])];
  await run('bash', [join(home, 'bin/spark-submit'), ...options, job, input, output], {
    env,
    cwd: cache,
    maxBuffer: 2 ** 26,
  });

  const expected = [];
  for (const name of ['busiest', 'restarts', 'activity'] as const)
    expected.push((await ask(fleet, SQL_EXAMPLES[name].query)).rows);
  expect(expected.map((rows) => rows.length > 1)).toEqual([true, true, true]);
  expect(JSON.parse(await readFile(output, 'utf8'))).toEqual(expected);
});
