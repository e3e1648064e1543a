import type { Gap } from '../../client/index.ts';
import { gapSentence } from '../../kinds/index.ts';
import { formatTime } from './time.ts';

/** After one outage, the collections resume within this many milliseconds of each other. */
const TOGETHER_MS = 120_000;

/** A gap's times and reason, with the gaps that it stands for. */
export interface Outage<G extends Gap = Gap> extends Gap {
  gaps: G[];
}

const endOf = ({ to }: Gap): number => (to === undefined ? Number.MAX_SAFE_INTEGER : Date.parse(to));

function isSameOutage(a: Gap, b: Gap): boolean {
  if (a.trimmed !== b.trimmed || a.lost !== b.lost) return false;
  const [startA, startB] = [Date.parse(a.from), Date.parse(b.from)];
  const overlap = Math.max(startA, startB) <= Math.min(endOf(a), endOf(b));
  const isNear = Math.abs(startA - startB) < TOGETHER_MS && Math.abs(endOf(a) - endOf(b)) < TOGETHER_MS;
  return overlap && (isNear || a.reason === b.reason);
}

/** Joins the gaps that one outage leaves in each collection. An outage spans all its gaps, and has the first's reason. */
export function outagesOf<G extends Gap>(gaps: readonly G[]): Outage<G>[] {
  const outages: Outage<G>[] = [];
  for (const gap of gaps) {
    const outage = outages.find((each) => isSameOutage(each, gap));
    if (!outage) {
      outages.push({ ...gap, paths: [], gaps: [gap] });
      continue;
    }
    outage.gaps.push(gap);
    if (Date.parse(gap.from) < Date.parse(outage.from)) outage.from = gap.from;
    if (endOf(gap) > endOf(outage)) outage.to = gap.to;
  }
  return outages;
}

/** An outage as a sentence. */
export function describeOutage(outage: Outage): string {
  return gapSentence(outage, formatTime);
}

/** One sentence for each outage among these gaps. */
export function outageSentences(gaps: readonly Gap[]): string[] {
  return outagesOf(gaps).map(describeOutage);
}
