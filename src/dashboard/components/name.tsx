import type { VNode } from 'preact';
import type { NameSplitter } from '../model/names.ts';

/** A name on one line. Where it does not fit, the parts that it shares with its neighbours are cut first. */
export function Name({ text, split }: { text: string; split: NameSplitter }): VNode {
  const parts = split(text);
  if (parts.length === 1) return <>{text}</>;
  // Without the label, a screen reader would read the parts as separate words.
  return (
    <span class="parts" aria-label={text}>
      {parts.map((part, index) => (
        <span key={index} class={part.telling ? 'telling' : undefined}>
          {part.text}
        </span>
      ))}
    </span>
  );
}
