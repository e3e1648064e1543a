import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import type { Snapshot } from '../../client/index.ts';
import logo from '../logo.svg';
import { formatTime } from '../model/time.ts';
import { useStored } from '../state/browser.ts';
import { usePage } from '../state/page.ts';
import { explaining, format } from '../state/route.ts';

/** The bar at the top of the page. Its logo leads to the start page of `cluster`. */
export function PageHeader({ cluster, children }: { cluster?: string; children?: ComponentChildren }): VNode {
  const [theme, setTheme] = useStored('localStorage', 'annals.theme');
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme ?? 'system';
  }, [theme]);
  const toggleTheme = (): void => {
    const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    const next = (theme ?? system) === 'dark' ? 'light' : 'dark';
    setTheme(next === system ? undefined : next);
  };
  return (
    <header class="header">
      <a class="brand" href={format({ cluster })}>
        <img src={logo} alt="" width="22" height="22" />
        <h1>Annals</h1>
      </a>
      <div class="header-items">{children}</div>
      <button class="quiet" aria-label="Switch between light and dark" title="Light or dark" onClick={toggleTheme}>
        ◐
      </button>
    </header>
  );
}

/** Names the cluster, and offers the gateway's others. A switch keeps the chosen moment, to compare clusters. */
export function ClusterSwitcher(): VNode {
  const { status, navigate } = usePage();
  if (status.clusters.length < 2) return <span class="cluster">{status.cluster}</span>;
  return (
    <select
      aria-label="Cluster"
      value={status.cluster}
      onChange={({ currentTarget }) =>
        navigate({
          ...explaining(undefined),
          cluster: currentTarget.value,
          scope: undefined,
          record: undefined,
          rev: undefined,
        })
      }
    >
      {status.clusters.map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}

/** Says whether the page's live data is current. */
export function Indicator({ state, since }: Pick<Snapshot, 'state' | 'since'>): VNode {
  const label = { live: 'Live', loading: 'Connecting', stale: 'Stale', failed: 'Stale' }[state];
  const start = label === 'Stale' && since ? ` since ${formatTime(since)}` : '';
  return (
    <span class={`indicator ${state}`} role="status" title={label + start}>
      {label}
      <span class="wide-only">{start}</span>
    </span>
  );
}
