/** Where the objects of a Kubernetes kind are kept. */
export interface Home {
  /** The path that their records lie under. */
  root: string;
  /** For a workload other than a Deployment: its kind, which in lower case begins its record's name. */
  workload?: string;
}

const HOMES: readonly (readonly [names: string, home: Home])[] = [
  ['pod pods po', { root: 'pod' }],
  ['service services svc', { root: 'service' }],
  ['endpoint endpoints ep', { root: 'endpoint' }],
  ['deployment deployments deploy', { root: 'deployment' }],
  ['statefulset statefulsets sts', { root: 'deployment', workload: 'StatefulSet' }],
  ['daemonset daemonsets ds', { root: 'deployment', workload: 'DaemonSet' }],
  ['job jobs', { root: 'deployment', workload: 'Job' }],
  ['cronjob cronjobs cj', { root: 'deployment', workload: 'CronJob' }],
  ['configmap configmaps cm', { root: 'config' }],
  ['secret secrets', { root: 'secret' }],
  ['persistentvolumeclaim persistentvolumeclaims pvc', { root: 'volume' }],
  ['ingress ingresses ing', { root: 'route' }],
  ['ingressclass ingressclasses', { root: 'ingress/info' }],
  ['namespace namespaces ns', { root: 'namespace' }],
  ['node nodes no', { root: 'node/info' }],
  ['servicecidr servicecidrs', { root: 'network' }],
];

/** The home of a kind that has a collection of its own, by any name that kubectl knows it by. */
export function homeOf(kind: string): Home | undefined {
  const name = kind.toLowerCase().replace(/(\.v1)?\.(apps|batch|networking\.k8s\.io)$/, '');
  return HOMES.find(([names]) => names.split(' ').includes(name))?.[1];
}

/** Whether `typed`, such as `widgets` or `widget.example.com`, means the `KIND.GROUP` of a path under `resource`. */
export function namesResource(typed: string, segment: string): boolean {
  const [kind = '', ...group] = segment.toLowerCase().split('.');
  const [name = '', ...typedGroup] = typed.toLowerCase().split('.');
  const names = [kind, `${kind}s`, `${kind}es`, kind.replace(/y$/, 'ies')];
  return names.includes(name) && (typedGroup.length === 0 || typedGroup.join('.') === group.join('.'));
}
