// A Vitest reporter that fails the run if a test was skipped. Tests skip themselves when a program that they need is
// missing. CI installs all of those programs, so a skip there means that something went untested by mistake.
export default class NoSkips {
  onTestRunEnd(modules) {
    const skipped = modules.flatMap((module) => [...module.children.allTests('skipped')]);
    if (skipped.length === 0) return;
    console.error('Every test must run here, but these were skipped:');
    for (const test of skipped) console.error(`  ${test.module.relativeModuleId} > ${test.fullName}`);
    process.exitCode = 1;
  }
}
