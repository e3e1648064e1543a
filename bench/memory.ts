import { readFileSync } from 'node:fs';

/** This process's peak memory so far, in MB. On Linux, `maxRSS` starts at the size of the process that forked this one. */
export function peakMegabytes(): number {
  const status = process.platform === 'linux' ? readFileSync('/proc/self/status', 'utf8') : '';
  return (Number(/^VmHWM:\s*(\d+)/m.exec(status)?.[1] ?? process.resourceUsage().maxRSS) * 1024) / 1e6;
}
