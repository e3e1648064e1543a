import type { ComponentChildren, VNode } from 'preact';
import { hasCode } from '../../client/index.ts';
import type { Level, ObjectHealth } from '../../kinds/index.ts';
import { formatTime } from '../model/time.ts';
import { arrowKeysAmong } from '../state/focus.ts';

const LEVEL_NAMES: Record<Level, string> = { none: 'idle', ok: 'healthy', warn: 'needs a look', bad: 'failing' };

/** Fills an area that has nothing else to show. */
export function Notice({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="notice">
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

/** Warnings that stand above an area's contents. */
export function Banners({ texts }: { texts: readonly string[] }): VNode {
  return (
    <>
      {texts.map((text) => (
        <p key={text} class="banner">
          {text}
        </p>
      ))}
    </>
  );
}

/** Fills an area whose contents are on their way. */
export function Loading(): VNode {
  return (
    <div class="notice loading" aria-busy="true">
      Loading…
    </div>
  );
}

/** Names the moment that an area still shows while another loads. */
export function StillShowing({ time }: { time: string | undefined }): VNode | null {
  return time === undefined ? null : <p class="still-showing">Loading… This is still {formatTime(time)}.</p>;
}

/** A scrolling area. While it is `behind`, its contents are of another moment: they are hidden, but keep their place. */
export function Scroller({ behind = false, children }: { behind?: boolean; children: ComponentChildren }): VNode {
  return (
    <div class="scroller" aria-busy={behind} tabIndex={0} onKeyDown={arrowKeysAmong('.change-line')}>
      {children}
    </div>
  );
}

/** The page's words for `ARCHIVE_UNAVAILABLE`. */
export const ARCHIVE_AWAY = 'The archive cannot be reached';

/** The page's words for `FORBIDDEN`. */
export const NOT_COVERED = 'Your permissions do not cover this';

function titleOf(error: Error): string {
  if (hasCode(error, 'ARCHIVE_UNAVAILABLE')) return ARCHIVE_AWAY;
  if (hasCode(error, 'FORBIDDEN')) return NOT_COVERED;
  return hasCode(error, 'HISTORY_GONE') ? 'History does not reach back that far' : 'This could not be loaded';
}

/** Fills an area whose contents could not be read. */
export function Failure({ error, children }: { error: Error; children?: ComponentChildren }): VNode {
  return (
    <div class="notice" role="alert">
      <h2>{titleOf(error)}</h2>
      <p>{error.message}</p>
      {hasCode(error, 'UNAVAILABLE', 'ARCHIVE_UNAVAILABLE', 'TIMEOUT') && <p>Trying again…</p>}
      {children}
    </div>
  );
}

/** Health at a glance. Each level has a shape of its own, as well as a colour. */
export function Dot({ level }: { level: Level }): VNode {
  return <span class={`dot ${level}`} role="img" aria-label={LEVEL_NAMES[level]} />;
}

/** An object's health, as a dot and in words. */
export function Status({ level, label }: ObjectHealth): VNode {
  return (
    <span class={`status ${level}`}>
      {label && <Dot level={level} />}
      <span title={label}>{label}</span>
    </span>
  );
}
