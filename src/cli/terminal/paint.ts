import { styleText } from 'node:util';

/** What `--color` takes. */
export type ColorMode = 'auto' | 'always' | 'never';

/** The styles in use. */
export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

let mode: ColorMode = 'auto';

/** Sets when {@link paint} colours. `auto` means on a terminal, subject to NO_COLOR and FORCE_COLOR. */
export function setColorMode(chosen: ColorMode): void {
  mode = chosen;
}

/** Styles text that is already safe to print, if `stream` shows colours. */
export function paint(style: Style | undefined, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  if (style === undefined || mode === 'never' || text === '') return text;
  return styleText(style, text, { stream, validateStream: mode === 'auto' } as object);
}
