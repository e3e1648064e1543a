import { type Coverage, type CoverageOptions, hasCode, type Selection } from '../../client/index.ts';
import { missingNamespaceSentence, unrecordedSentences } from '../../kinds/index.ts';
import { NOT_COVERED } from '../components/notice.tsx';
import { describeGap } from '../model/changes.ts';
import { formatTime } from '../model/time.ts';
import { usePage } from './page.ts';
import { useQuery } from './query.ts';

const REFRESH_MS = 10_000;

/** What the page must say about an answer, so that unknown is not taken for empty. */
export interface Caveats {
  /** Sentences to show above whatever is known. */
  warnings: string[];
  /** Why an empty answer says nothing, or why it is empty. Undefined if there simply was nothing. */
  emptiness?: { title: string; text: string } | undefined;
  isLoading: boolean;
}

function caveatsOf({ unrecorded, gaps, missingNamespace }: Coverage, isPast: boolean): Omit<Caveats, 'isLoading'> {
  // An outage that is under way now has its banner at the top of the page.
  const outages = isPast ? [...new Set(gaps.map(describeGap))] : [];
  const whole = unrecordedSentences(
    unrecorded.filter(({ partial }) => !partial),
    formatTime,
  );
  const warnings = [
    ...outages,
    ...unrecordedSentences(
      unrecorded.filter(({ partial }) => partial),
      formatTime,
    ),
  ];
  if (whole.length > 0) return { warnings, emptiness: { title: 'This is not known', text: whole.join(' ') } };
  if (!missingNamespace) return { warnings };
  return {
    warnings,
    emptiness: { title: 'No such namespace', text: missingNamespaceSentence(missingNamespace, formatTime) },
  };
}

/** Asks what is not known about a selection, at a moment or over an interval. */
export function useCaveats(selection: Selection, when: CoverageOptions): Caveats {
  const { client, now } = usePage();
  const { data, error } = useQuery((signal) => client.coverage(selection, { ...when, signal }), {
    subject: [client, JSON.stringify(selection)],
    refresh: [JSON.stringify(when), Math.floor(now / REFRESH_MS)],
    pauseMs: 250,
  });
  if (hasCode(error, 'FORBIDDEN')) {
    return { warnings: [], emptiness: { title: NOT_COVERED, text: error.message }, isLoading: false };
  }
  return data ? { ...caveatsOf(data, when.at !== undefined), isLoading: false } : { warnings: [], isLoading: !error };
}
