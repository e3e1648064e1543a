import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';

const KEY_STEPS: Record<string, number> = { ArrowLeft: -24, ArrowRight: 24 };

interface Props {
  /** What is resized. */
  label: string;
  /** The handle lies on this edge of its parent, and changes the parent's width. */
  edge: 'left' | 'right';
  least: number;
  /** Gets the new width in pixels, or undefined for the usual width. */
  onResize: (width: number | undefined) => void;
}

/** A handle that is dragged, or moved with the arrow keys. A double click or Enter brings back the usual width. */
export function Resizer({ label, edge, least, onResize }: Props): VNode {
  const handle = useRef<HTMLSpanElement>(null);
  const grip = useRef({ x: 0, width: 0 });
  const widthNow = (): number => handle.current?.parentElement?.offsetWidth ?? least;
  const resize = (from: number, moved: number): void =>
    onResize(Math.round(Math.max(least, from + (edge === 'right' ? moved : -moved))));
  return (
    <span
      ref={handle}
      class={`resizer ${edge}`}
      role="separator"
      aria-label={`Resize ${label}`}
      aria-orientation="vertical"
      aria-valuenow={widthNow()}
      aria-valuemin={least}
      aria-valuemax={innerWidth}
      tabIndex={0}
      onPointerDown={({ currentTarget, pointerId, clientX }) => {
        currentTarget.setPointerCapture(pointerId);
        grip.current = { x: clientX, width: widthNow() };
      }}
      onPointerMove={({ currentTarget, pointerId, clientX }) => {
        if (currentTarget.hasPointerCapture(pointerId)) resize(grip.current.width, clientX - grip.current.x);
      }}
      onDblClick={() => onResize(undefined)}
      onKeyDown={(event) => {
        const step = KEY_STEPS[event.key];
        if (event.key === 'Enter') onResize(undefined);
        if (step === undefined) return;
        event.preventDefault();
        resize(widthNow(), step);
      }}
    />
  );
}
