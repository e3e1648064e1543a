/** A column of one of the tables that SQL can read. */
export type TableColumn = readonly [name: string, type: string, meaning: string];

const TEXT = 'VARCHAR';
const TIME = 'TIMESTAMPTZ';
const CORES = 'DECIMAL(18,6)';

const CLUSTER: TableColumn = ['cluster', TEXT, "The cluster's name"];
const IDENTITY: TableColumn[] = [
  CLUSTER,
  ['key', TEXT, "The record's path"],
  ['kind', TEXT, "The Kubernetes kind, such as Pod, or else the collection's root"],
  ['namespace', TEXT, 'Null for what is in no namespace'],
  ['name', TEXT, "The object's name, or else the last segment of the path"],
  ['uid', TEXT, "The object's UID, which tells it from an earlier one of the same name"],
];

/** The tables that SQL can read: what a row of each is, and its columns. */
export const SQL_TABLES = {
  records: {
    row: 'A record, now or at the point asked for. An object that has aliases is here once',
    columns: [
      ...IDENTITY,
      ['rev', 'BIGINT', 'The revision of its last write'],
      ['time', TIME, 'When that was'],
      ['value', 'JSON', 'Its value'],
    ],
  },
  changes: {
    row: 'A change to a record. An object that only moved to another path has not changed',
    columns: [
      ...IDENTITY,
      ['rev', 'BIGINT', 'The revision of the change'],
      ['time', TIME, 'When it was made'],
      ['type', TEXT, 'create, update or delete'],
      ['value', 'JSON', 'The value after it. Null for a delete'],
      ['previous', 'JSON', 'The value before it. Null for a create'],
      ['username', TEXT, 'The Kubernetes user who made it, if that is known'],
      ['user_match', TEXT, 'How sure that is: exact or probable'],
      ['impersonated_by', TEXT, 'Who acted as that user'],
      ['actor', TEXT, 'Who wrote it to the registry, such as the mirror'],
      ['manager', TEXT, 'The Kubernetes field manager, which is a tool such as kubectl-edit'],
      ['release', TEXT, 'The release that caused it, as SET#NUMBER'],
      ['reason', TEXT, 'The reason that its author gave'],
      ['cause', TEXT, 'write, mirror, apply, expiry or outside'],
      ['status_only', 'BOOLEAN', "Nothing but the object's status changed"],
      ['inferred', 'BOOLEAN', 'Nobody saw it. It was deduced later, so its time is a guess'],
      ['first_seen', 'BOOLEAN', 'The mirror found the object when it began to record. The object may be much older'],
    ],
  },
  containers: {
    row: 'A container of a pod, Deployment, StatefulSet, DaemonSet, Job or CronJob, now or at the point asked for',
    columns: [
      ...IDENTITY,
      ['workload', TEXT, 'Its workload, such as web for a Deployment, or statefulset:db'],
      ['container', TEXT, "The container's name"],
      ['role', TEXT, 'app, sidecar, init or ephemeral. A sidecar is an init container that keeps running'],
      ['image', TEXT, 'Its image'],
      ['cpu_request', CORES, 'In cores. Null if none is set'],
      ['cpu_limit', CORES, 'In cores. Null if none is set'],
      ['memory_request', 'BIGINT', 'In bytes. Null if none is set'],
      ['memory_limit', 'BIGINT', 'In bytes. Null if none is set'],
      ['restarts', 'BIGINT', 'For a pod: how often the container has restarted'],
      ['started', TIME, 'For a pod: when the container last started. Null if it never has'],
      ['node', TEXT, "The pod's node"],
      ['phase', TEXT, "The pod's phase, such as Running"],
      ['created', TIME, 'When the pod or workload was created'],
      [
        'pod_cpu_request',
        CORES,
        "What the pod requests for all its containers together, in place of the containers' own",
      ],
      ['pod_cpu_limit', CORES, 'The limit that the pod sets on all its containers together'],
      ['pod_memory_request', 'BIGINT', 'As pod_cpu_request, in bytes'],
      ['pod_memory_limit', 'BIGINT', 'As pod_cpu_limit, in bytes'],
    ],
  },
  events: {
    row: 'A Kubernetes Event, in its last version, also if the cluster has dropped it',
    columns: [
      CLUSTER,
      ['key', TEXT, "The path of the Event's own record"],
      ['namespace', TEXT, 'The namespace that it was reported in'],
      ['kind', TEXT, 'The kind of the object that it is about'],
      ['name', TEXT, "That object's name"],
      ['type', TEXT, 'Normal or Warning'],
      ['reason', TEXT, 'Such as BackOff'],
      ['message', TEXT, 'What it says'],
      ['count', 'BIGINT', 'How often it has happened'],
      ['first_time', TIME, 'When it first did'],
      ['time', TIME, 'When it last did'],
    ],
  },
  gaps: {
    row: 'A stretch that was not recorded, or whose history is gone',
    columns: [
      CLUSTER,
      ['path', TEXT, 'The records concerned. Empty for all of them'],
      ['since', TIME, 'When it began. Null if nothing before it was recorded'],
      ['until', TIME, 'When it ended. Null while it lasts'],
      ['reason', TEXT, 'Why'],
    ],
  },
} as const satisfies Record<string, { row: string; columns: readonly TableColumn[] }>;

/** The name of one of {@link SQL_TABLES}. */
export type TableName = keyof typeof SQL_TABLES;

/** The functions that Annals adds to DuckDB's, and what each gives. */
export const SQL_FUNCTIONS = {
  'containers_of(value)': "A pod's or workload's containers, as a list of the columns from container to started",
  'restarts_of(value)': "How often a pod's containers have restarted in all",
  'quantity(text)': 'A Kubernetes quantity, such as 500m or 1.5Gi, as a number',
} as const;
