import type { VNode } from 'preact';
import { isUnwell, type Level } from '../../../kinds/index.ts';
import { canExplain } from '../../model/why.ts';
import { usePage } from '../../state/page.ts';
import { explaining } from '../../state/route.ts';

interface Props {
  path: string | undefined;
  level: Level;
  /** In a list's row, the button is no tab stop, since the list has a key for it. */
  inRow?: boolean;
}

/** Opens the explanation of an object that is unwell. Outside a list, it opens the timeline of one that is well. */
export function WhyButton({ path, level, inRow = false }: Props): VNode | null {
  const { navigate } = usePage();
  if (path === undefined || !canExplain(path) || (inRow && !isUnwell(level))) return null;
  const label = isUnwell(level) ? 'Why' : 'Timeline';
  // The label is drawn by the style sheet, so that it is not copied along with a row's text.
  return (
    <button
      class="why-button"
      aria-label={label}
      tabIndex={inRow ? -1 : 0}
      onClick={(event) => {
        event.stopPropagation();
        navigate(explaining(path));
      }}
    />
  );
}
