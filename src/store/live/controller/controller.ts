import { setMaxListeners } from 'node:events';
import { childOf, keepRunning, onAbort } from '../../../async/index.ts';
import { AnnalsError, checkWhole, hasCode, messageOf } from '../../../errors/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { compileQuery } from '../../../query/index.ts';
import { formatCursor } from '../../core/cursor.ts';
import { sessionTtl } from '../../core/election/session.ts';
import { Selector } from '../../core/selector.ts';
import { describeSelection } from '../consume/bookmark.ts';
import type { LiveParts } from '../parts.ts';
import { type ControllerState, notesOf } from './state.ts';
import { type ControllerSpec, Term, type Needs as TermNeeds } from './term.ts';
import type { Controller, ControllerOptions, Reconcile } from './types.ts';

type Needs = TermNeeds & Pick<LiveParts, 'settings' | 'background' | 'closing' | 'meter'>;

function checkOptions(name: string, reconcile: unknown, options: ControllerOptions): void {
  const { concurrency, maxBackoff, resyncInterval, ttl, related = [] } = options;
  notesOf(name);
  if (typeof reconcile !== 'function') {
    throw new AnnalsError('INVALID', `${name} needs a function that reconciles an object, after the selection.`);
  }
  checkWhole('concurrency', concurrency, 1);
  checkWhole('maxBackoff', maxBackoff, 1);
  if (resyncInterval !== Infinity) checkWhole('resyncInterval', resyncInterval, 1);
  sessionTtl(ttl);
  if (!Array.isArray(related) || related.some((one) => typeof one?.affects !== 'function')) {
    throw new AnnalsError('INVALID', 'related must be a list of { selection, affects }, where affects is a function.');
  }
  for (const query of [options, ...related]) compileQuery(query);
}

/** The controller's note. A new name begins at the present: what was deleted before then was never its object. */
async function loadState(
  parts: Needs,
  name: string,
  selection: Selection,
  signal: AbortSignal,
): Promise<ControllerState> {
  const note = notesOf(name).state;
  const cursor = formatCursor(await parts.journalStore.now(signal));
  const first: ControllerState = {
    selection: describeSelection(selection),
    term: '',
    progress: { cursor, time: parts.clock.iso(), pending: [], unsealed: [] },
    report: { objects: 0, waiting: 0, failing: 0, failures: [] },
  };
  return parts.transact(
    async (tx) => {
      const stored = await tx.getNote<ControllerState>(note);
      if (!stored) tx.note(note, first);
      return stored ?? first;
    },
    { signal },
  );
}

/** Resolves once the controller's note is stored, so that some replica will reconcile whatever happens from then on. */
export async function startController(
  parts: Needs,
  name: string,
  selection: Selection,
  reconcile: Reconcile,
  options: ControllerOptions,
): Promise<Controller> {
  checkOptions(name, reconcile, options);
  if (parts.settings.readOnly) {
    throw new AnnalsError('FORBIDDEN', `A read-only connection cannot run the controller ${name}. Use a view.`);
  }
  const selectorOf = (each: Selection): Promise<Selector> =>
    Selector.of(parts.catalog, each, { signal: options.signal });
  const selector = await selectorOf(selection);
  const relatedSelectors = await Promise.all((options.related ?? []).map((related) => selectorOf(related.selection)));
  const meter = parts.meter.controller(name);
  const spec: ControllerSpec = { name, selection, reconcile, options, meter, selector, relatedSelectors };

  const life = childOf(parts.closing, options.signal);
  const stored = await loadState(parts, name, selection, life.signal).catch((error: unknown) => {
    life.abort();
    throw error;
  });
  if (JSON.stringify(stored.selection) !== JSON.stringify(describeSelection(selection))) {
    const message = `${name} last followed another selection. If another program uses this name, choose another: only one of them would run.`;
    parts.logger.warn({ controller: name }, message);
  }

  let term: AbortController | undefined;
  const serveOneTerm = async (): Promise<void> => {
    // Stopping withdraws a candidate at once, but a leader resigns only when its calls have ended.
    const candidacy = new AbortController();
    const release = onAbort(life.signal, () => candidacy.abort());
    const campaign = parts.notes.campaign(notesOf(name).lead, { ttl: options.ttl, signal: candidacy.signal });
    await using leadership = await campaign.finally(release);
    const { signal } = (term = childOf(life.signal, leadership.signal));
    // All the calls under way share this signal.
    setMaxListeners(0, signal);
    try {
      await new Term(parts, spec, await loadState(parts, name, selection, signal), leadership.fence, signal).run();
    } finally {
      term.abort();
    }
  };
  const onFailure = (error: unknown): void => {
    if (hasCode(error, 'FENCED')) return;
    parts.logger.error({ controller: name, error: messageOf(error) }, 'A controller failed, and will try again');
  };
  const ended = parts.background.track(
    keepRunning(serveOneTerm, { signal: life.signal, onFailure, delays: [250, 10_000] }),
  );
  const stop = (): Promise<void> => {
    life.abort(new AnnalsError('CLOSED', `${name} is stopped.`));
    return ended;
  };
  return {
    name,
    get active(): boolean {
      return term?.signal.aborted === false;
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
