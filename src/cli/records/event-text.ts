import type { Event } from '../../client/types.ts';
import { cellsOf, gapSentence, healthOf } from '../../kinds/index.ts';
import type { StateEvent } from '../../store/index.ts';
import { clip } from '../terminal/text.ts';
import { preview } from './fields.ts';

/** What a marker in a stream means. `format` writes a gap's times. */
export function describeMarker(marker: Exclude<StateEvent, Event>, format: (time: string) => string): string {
  switch (marker.type) {
    case 'synced':
      return 'The state is complete. Changes follow.';
    case 'reset':
      return `A whole new state follows: ${marker.reason}`;
    case 'gap':
      return gapSentence(marker, format);
    case 'invalid':
      return marker.error;
  }
}

/** A new record, by its cells if it has any. The status is left out if all is well. `length` limits each cell. */
export function describeValue(event: Event, value: unknown, length?: number): string {
  const cells = event.withheld ? undefined : cellsOf(event.key, value);
  if (!cells) return preview(value, event, length);
  const isWell = healthOf(event.key, value).level === 'ok';
  return Object.entries(cells)
    .filter(([heading, cell]) => cell !== '' && !(['STATUS', 'HEALTH'].includes(heading) && isWell))
    .map(([heading, cell]) => `${heading.toLowerCase()} ${clip(cell, length ?? 60)}`)
    .join(', ');
}
