import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { printYaml } from '../../text/yaml/index.ts';
import { type DiffLine, diffLines } from '../model/changes.ts';
import { count } from '../model/time.ts';

const FIRST_LINES = 1000;
const FIELD_NAME = /^[\s-]*[\w./"-]+:(?= |$)/;

/** A value as YAML. */
export function Yaml({ value }: { value: unknown }): VNode {
  // The last line shown is empty. Browsers drop the last line end of copied text, and it may be part of a value.
  const text = useMemo(() => printYaml(value), [value]);
  return <Lines lines={text.split('\n').map((line) => ({ type: 'same', text: line }))} class="code" />;
}

/** How two values differ, as lines of YAML. Either value may be absent. */
export function YamlDiff({ before, after }: { before: unknown; after: unknown }): VNode {
  const lines = useMemo(() => diffLines(before, after), [before, after]);
  return lines.length > 0 ? <Lines lines={lines} class="code diff" /> : <p class="hint">No visible difference.</p>;
}

function Lines({ lines, class: className }: { lines: DiffLine[]; class: string }): VNode {
  const [limit, setLimit] = useState(FIRST_LINES);
  return (
    <div class={className}>
      {lines.slice(0, limit).map(({ type, text }, index) => {
        const name = FIELD_NAME.exec(text.slice(0, 300))?.[0] ?? '';
        return (
          <div key={index} class={type}>
            <span class="field">{name}</span>
            {/* Without a line end of its own, an empty line would be left out of copied text. */}
            {`${text.slice(name.length)}\n`}
          </div>
        );
      })}
      {lines.length > limit && (
        <button onClick={() => setLimit(Infinity)}>Show {count(lines.length - limit, 'more line')}</button>
      )}
    </div>
  );
}
