import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { KindStatus } from '../../client/index.ts';
import { searchTest } from '../../query/index.ts';
import { arrowKeysAmong } from '../state/focus.ts';

interface Props {
  kinds: readonly KindStatus[];
  /** The root of the table that is shown. */
  current: string;
  onOpen: (path: string) => void;
}

/** The cluster's kinds that have no collection of their own, which can be searched by any of their names. */
export function Kinds({ kinds, current, onOpen }: Props): VNode | null {
  const [search, setSearch] = useState('');
  const all = kinds.filter(({ path }) => path.startsWith('resource/'));
  if (all.length === 0) return null;
  const found = searchTest(search);
  const isShared = ({ kind, path }: KindStatus): boolean =>
    kinds.some((other) => other.kind === kind && other.path !== path);
  const shown = all
    .filter(({ kind, name, shortNames = [] }) => found([kind, name, ...shortNames].join(' ').toLowerCase()))
    .sort((a, b) => Number(Boolean(a.unrecorded)) - Number(Boolean(b.unrecorded)) || a.kind.localeCompare(b.kind));
  return (
    <>
      <h2>Other kinds</h2>
      <input
        type="search"
        class="kind-search"
        aria-label="Find a kind"
        placeholder={`Find among ${all.length}, as in hpa`}
        value={search}
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        onKeyDown={({ key, currentTarget }) => {
          if (key === 'Enter' && shown[0]) onOpen(shown[0].path);
          if (key === 'ArrowDown') currentTarget.nextElementSibling?.querySelector('button')?.focus();
        }}
      />
      <div class="collections kinds" role="toolbar" aria-label="Other kinds" onKeyDown={arrowKeysAmong('button')}>
        {shown.map((each, index) => (
          <button
            key={each.path}
            class={each.unrecorded ? 'unrecorded' : undefined}
            title={each.unrecorded ? `${each.name} is not recorded: ${each.unrecorded}` : each.name}
            aria-current={each.path === current}
            tabIndex={index === 0 ? 0 : -1}
            onClick={() => onOpen(each.path)}
          >
            {isShared(each) && each.group ? `${each.kind}.${each.group}` : each.kind}
          </button>
        ))}
      </div>
    </>
  );
}
