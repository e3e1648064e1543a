import { type Coverage, type CoverageOptions, hasCode, type Selection } from '../../client/index.ts';
import { missingNamespaceSentence, unrecordedSentences } from '../../kinds/index.ts';
import { NOT_COVERED } from '../components/notice.tsx';
import { outageSentences } from '../model/gaps.ts';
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
  /** The times in which changes have no user names. */
  unnamed?: Coverage['unnamed'];
  isLoading: boolean;
}

function caveatsOf({ unrecorded, gaps, missingNamespace }: Coverage, isPast: boolean): Omit<Caveats, 'isLoading'> {
  // An outage that is under way now has its banner at the top of the page.
  const outages = isPast ? outageSentences(gaps) : [];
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
  const { data, error, behind } = useQuery((signal) => client.coverage(selection, { ...when, signal }), {
    subject: [client, JSON.stringify(selection)],
    refresh: [Math.floor(now / REFRESH_MS)],
    moment: JSON.stringify(when),
    pauseMs: 250,
  });
  if (hasCode(error, 'FORBIDDEN')) {
    return { warnings: [], emptiness: { title: NOT_COVERED, text: error.message }, isLoading: false };
  }
  if (!data) return { warnings: [], isLoading: !error };
  return { ...caveatsOf(data, when.at !== undefined), unnamed: data.unnamed, isLoading: behind && !error };
}
