// What the test of a limited user asks of each operation. A new operation must be given its requests here.

/** A request that reaches beyond what ada may see. */
export interface Probe {
  path: string;
  /** What ada gets. Default 200. */
  status?: number;
  /** Something of her own that ada's answer must hold, so that an empty answer does not pass. */
  own?: string;
  /** Even an administrator's answer has nothing that is hidden from ada. */
  isHarmless?: true;
  body?: unknown;
  /** What comes before `/v1`. */
  base?: string;
}

/** `earlier` is a revision at which an earlier namespace shop existed. */
export function probesOf(earlier: number): Record<string, Probe[]> {
  const refused = (path: string, body?: unknown): Probe => ({ path, status: 403, body });
  const notShown = 'earlier namespace';
  return {
    get: [
      { path: 'kv/deployment/shop/web/web', own: '<encrypted:' },
      { path: 'kv/deployment/shop/web/web?masked=true', own: '<encrypted:' },
      refused('kv/config/bank/settings'),
      refused('kv/secret/shop/login'),
      refused('kv/deployment/shop/-/statefulset:hidden-db'),
      refused(`kv/config/shop/settings?rev=${earlier}`),
      { ...refused(`kv/config/shop/never-there?rev=${earlier}`), isHarmless: true },
      { path: 'kv/flag/shop/hidden-left', status: 404 },
    ],
    put: [refused('kv/flag/bank/a', 1), refused('kv/hidden-plan/b', 1)],
    delete: [refused('kv/flag/bank/a')],
    list: [
      { path: 'list', own: 'pod/shop/web' },
      { path: 'list/deployment/shop', own: 'you may not list this kind' },
      { path: `list?rev=${earlier}`, own: notShown },
      { path: 'list/pod?where=spec.containers.env.value=hidden-password' },
      refused('list?namespace=bank'),
      refused('list/secret'),
    ],
    history: [
      { path: 'history', own: notShown },
      { path: 'history?reverse=true&search=hidden' },
      { path: 'history/config/shop/settings', own: 'green' },
      { path: 'history/flag/shop', own: '"now"' },
      refused('history/config/hidden-gone'),
    ],
    diff: [
      { path: 'diff?from=0', own: 'green' },
      { path: `diff?from=${earlier}`, own: 'green' },
      { path: `diff?from=0&to=${earlier}`, own: notShown },
    ],
    activity: [{ path: 'activity?since=10m', own: 'pod/shop' }, { ...refused('activity/pod/bank?since=10m') }],
    coverage: [
      { path: 'coverage?since=0', own: notShown, isHarmless: true },
      { ...refused('coverage?namespace=bank'), isHarmless: true },
      refused('coverage?namespace=hidden-gone'),
    ],
    staleness: [{ path: 'staleness', isHarmless: true }],
    position: [{ path: 'position', own: 'cursor', isHarmless: true }],
    why: [
      { path: 'why/deployment/shop/*/web?since=1h', own: notShown },
      { path: 'why/namespace/shop?since=1h', own: 'Namespace' },
      { path: `why/deployment/shop/*/web?at=${earlier}`, status: 404, isHarmless: true },
      refused('why/deployment/bank/*/web'),
      refused('why/deployment/shop/*/statefulset:hidden-db'),
    ],
    timeline: [
      { path: 'timeline/deployment/shop/*/web?since=1h', own: 'settings' },
      refused('timeline/namespace/bank'),
    ],
    watch: [
      { path: 'watch?rev=0&once=true', own: 'green' },
      { path: 'watch?initial=true&once=true', own: 'green' },
      refused('watch/pod/bank?initial=true&once=true'),
    ],
    sql: [
      { path: 'sql', body: { query: 'SELECT * FROM records' }, own: 'green' },
      { path: 'sql', body: { query: 'SELECT * FROM records', at: earlier }, own: 'limited', base: '/clusters/main' },
      { path: 'sql', body: { query: 'SELECT * FROM changes' }, own: 'green' },
      { path: 'sql', body: { query: 'SELECT * FROM containers' }, own: 'main:1' },
      { path: 'sql', body: { query: 'SELECT * FROM events' }, own: '"rows":[]' },
      { path: 'sql', body: { query: 'SELECT * FROM gaps' }, own: 'pod/shop' },
      { path: 'sql', body: { query: "SELECT count(*) AS n FROM records WHERE kind = 'ConfigMap'" }, own: '"n":2' },
    ],
    kinds: [{ path: 'kinds', own: 'deployments.apps' }],
    mirror: [{ path: 'mirror', own: 'hasRun', isHarmless: true }],
    status: [{ path: 'status', own: 'pod/shop' }],
    report: [{ ...refused('report'), isHarmless: true }],
  };
}
