import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { after } from '../../async/index.ts';

const CONFIRMATION_MS = 2000;

/** Browsers offer `navigator.clipboard` only over HTTPS and on localhost. Elsewhere the older command still works. */
async function copy(text: string): Promise<void> {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const isCopied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  if (!isCopied) throw new Error('The browser refused to copy.');
}

/** A button that copies a text, and then says for a moment whether that worked. */
export function CopyButton({ label, text }: { label: string; text: () => string }): VNode {
  const [outcome, setOutcome] = useState<string>();
  useEffect(() => after(CONFIRMATION_MS, () => setOutcome(undefined)), [outcome]);
  const onClick = (): void =>
    void copy(text()).then(
      () => setOutcome('Copied'),
      () => setOutcome('Not copied'),
    );
  return (
    <button class="copy" onClick={onClick}>
      <span aria-hidden={outcome !== undefined}>{label}</span>
      <span aria-live="polite">{outcome}</span>
    </button>
  );
}
