import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { changedFields, isWithheldChange } from '../../kinds/index.ts';
import { printYaml } from '../../text/yaml/index.ts';
import { type DiffLine, diffLines, linesOf } from '../model/diff.ts';
import { count } from '../model/time.ts';

const FIRST_LINES = 1000;
const FIELD_NAME = /^[\s-]*[\w./"-]+:(?= |$)/;

/** A value as YAML. */
export function Yaml({ value }: { value: unknown }): VNode {
  // The last line shown is empty. Browsers drop the last line end of copied text, and it may be part of a value.
  const text = useMemo(() => printYaml(value), [value]);
  return <Lines lines={linesOf('same', text)} class="code" />;
}

/** How two values differ, as lines of YAML. Either value may be absent. */
export function YamlDiff({ before, after }: { before: unknown; after: unknown }): VNode {
  const lines = useMemo(() => diffLines(before, after), [before, after]);
  if (lines.length > 0) return <Diff lines={lines} />;
  const isWithheld = changedFields(before, after).some(isWithheldChange);
  return (
    <p class="hint">
      {isWithheld ? 'The values are not stored, so they cannot be compared.' : 'No visible difference.'}
    </p>
  );
}

/** The lines of a diff. */
export function Diff({ lines }: { lines: DiffLine[] }): VNode {
  return <Lines lines={lines} class="code diff" />;
}

function Lines({ lines, class: className }: { lines: DiffLine[]; class: string }): VNode {
  const [limit, setLimit] = useState(FIRST_LINES);
  return (
    <div class={className}>
      {lines.slice(0, limit).map(({ type, text, edit }, index) => {
        const name = edit ? '' : (FIELD_NAME.exec(text.slice(0, 300))?.[0] ?? '');
        return (
          <div key={index} class={type}>
            <span class="field">{name}</span>
            {edit && text.slice(0, edit[0])}
            {edit && <mark>{text.slice(...edit)}</mark>}
            {/* Without a line end of its own, an empty line would be left out of copied text. */}
            {`${text.slice(edit?.[1] ?? name.length)}\n`}
          </div>
        );
      })}
      {lines.length > limit && (
        <button onClick={() => setLimit(Infinity)}>Show {count(lines.length - limit, 'more line')}</button>
      )}
    </div>
  );
}
