import { copyFile, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { findProgram } from '../../src/local/binaries/find.ts';
import { run } from '../../src/local/system/run.ts';
import { CHART, render } from './helm.ts';

const CASES = new URL('alert-cases.yaml', import.meta.url);
const shipped = parse(await readFile(join(CHART, 'alerts.yaml'), 'utf8'));
const alerts: string[] = shipped.groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));

const monitoring = { serviceMonitor: true, alerts: true };
const rulesOf = async (values: object) => (await render(values)).find(({ kind }) => kind === 'PrometheusRule').spec;

test.for([
  { source: 'the file', rules: () => shipped },
  { source: 'the chart', rules: () => rulesOf({ monitoring, audit: { admission: true } }) },
])("the rules of $source pass promtool's unit tests", async ({ rules }) => {
  const directory = await mkdtemp(join(tmpdir(), 'annals-alerts-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  await writeFile(join(directory, 'alerts.yaml'), JSON.stringify(await rules()));
  await copyFile(CASES, join(directory, 'cases.yaml'));
  const promtool = await findProgram('promtool');
  expect(await run(promtool, ['check', 'rules', 'alerts.yaml'], { cwd: directory })).toContain(
    `${alerts.length} rules`,
  );
  expect(await run(promtool, ['test', 'rules', 'cases.yaml'], { cwd: directory })).toContain('SUCCESS');
});

test('each alert has a case that fires it, a case that does not, and a paragraph in the manual', async () => {
  const cases = parse(await readFile(CASES, 'utf8')).tests.flatMap(({ alert_rule_test: all }) => all);
  const covered = (fires: boolean) =>
    alerts.filter((name) => cases.some((one) => one.alertname === name && 'exp_alerts' in one === fires));
  expect([covered(true), covered(false)]).toEqual([alerts, alerts]);
  const manual = await readFile(new URL('../../docs/operations.md', import.meta.url), 'utf8');
  expect(manual.match(/(?<=^\*\*)Annals\w+(?=\.\*\* )/gm)).toEqual(alerts);
});

test("the chart's rules select only its own release, and expect names only if it receives them", async () => {
  const { groups } = await rulesOf({ monitoring });
  expect(groups.map(({ name }) => name)).toEqual(['annals']);
  const selectors = groups[0].rules.flatMap(({ expr }) => expr.match(/{.*?}/g));
  expect(selectors.filter((selector: string) => !selector.startsWith('{namespace="annals",job=~"annals-'))).toEqual([]);
});
