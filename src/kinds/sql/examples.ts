/** A question, and the query that answers it. */
interface SqlExample {
  question: string;
  query: string;
}

/** The queries that the page offers. docs/sql.md has the same ones, and the tests run them. */
export const SQL_EXAMPLES = {
  images: {
    question: 'Which images run where, and since when?',
    query: `SELECT image, cluster, namespace, count(DISTINCT key) AS pods, min(created) AS since
FROM containers
WHERE kind = 'Pod' AND phase = 'Running' AND role <> 'init'
GROUP BY ALL ORDER BY ALL`,
  },
  imageHistory: {
    question: 'Where did this image ever run?',
    query: `SELECT c.image, cluster, namespace, count(DISTINCT uid) AS pods, min(c.started) AS first, max(time) AS last
FROM (SELECT cluster, namespace, uid, time, unnest(containers_of(coalesce(value, previous))) AS c
      FROM changes WHERE kind = 'Pod'
      UNION ALL SELECT cluster, namespace, uid, now(), unnest(containers_of(value)) FROM records WHERE kind = 'Pod')
WHERE c.image LIKE '%nginx%' AND c.started IS NOT NULL
GROUP BY ALL ORDER BY ALL`,
  },
  memoryLimits: {
    question: 'Which containers have no memory limit, sidecars included?',
    query: `SELECT cluster, key, container, role
FROM containers
WHERE memory_limit IS NULL AND pod_memory_limit IS NULL AND role <> 'ephemeral'
ORDER BY ALL`,
  },
  podsByNode: {
    question: 'How many pods were on each node at some moment?',
    query: `SELECT cluster, node, count(DISTINCT key) AS pods
FROM containers
WHERE kind = 'Pod' AND phase IN ('Pending', 'Running') AND node IS NOT NULL
GROUP BY ALL ORDER BY ALL`,
  },
  requestedCpu: {
    question: 'How much CPU does each namespace request?',
    query: `SELECT cluster, namespace, coalesce(sum(requested), 0) AS cores
FROM (SELECT cluster, namespace, key, coalesce(any_value(pod_cpu_request), sum(cpu_request)) AS requested
      FROM containers
      WHERE kind = 'Pod' AND phase IN ('Pending', 'Running') AND role IN ('app', 'sidecar') GROUP BY ALL)
GROUP BY ALL ORDER BY cores DESC, cluster, namespace`,
  },
  busiest: {
    question: 'Which objects change most?',
    query: `SELECT cluster, kind, namespace, name, count(*) AS changes, arg_max(key, rev) AS key
FROM changes
WHERE NOT status_only AND kind <> 'Event'
GROUP BY ALL ORDER BY changes DESC, key LIMIT 20`,
  },
  restarts: {
    question: 'Which pods restarted most this week?',
    query: `SELECT cluster, namespace, name, sum(restarts_of(value) - restarts_of(previous)) AS restarts
FROM changes
WHERE kind = 'Pod' AND type = 'update' AND time > now() - INTERVAL 7 DAY
GROUP BY ALL HAVING restarts > 0 ORDER BY restarts DESC, name LIMIT 20`,
  },
  authors: {
    question: 'Who changed what in production last month?',
    query: `SELECT time, username, manager, type, cluster, key
FROM changes
WHERE namespace = 'production' AND time > now() - INTERVAL 1 MONTH
  AND NOT status_only AND NOT first_seen AND kind <> 'Event'
  AND (username IS NULL OR username NOT LIKE 'system:%')
ORDER BY time DESC, key`,
  },
  clusterAdmins: {
    question: 'Who was ever bound to cluster-admin?',
    query: `SELECT s.value->>'kind' AS kind, s.value->>'name' AS subject, cluster, b.key,
       min(time) AS first, max(time) AS last
FROM (SELECT cluster, key, time, unnest([value, previous]) AS binding FROM changes
      WHERE kind IN ('ClusterRoleBinding', 'RoleBinding')
      UNION ALL SELECT cluster, key, now(), value FROM records
      WHERE kind IN ('ClusterRoleBinding', 'RoleBinding')) AS b,
     json_each(binding, '$.subjects') AS s
WHERE (binding->>'$.roleRef.name') = 'cluster-admin' AND (binding->>'$.roleRef.kind') = 'ClusterRole'
GROUP BY ALL ORDER BY ALL`,
  },
  versions: {
    question: 'Where do clusters run different versions of one workload?',
    query: `SELECT namespace, kind, name, container, cluster, image
FROM containers
WHERE kind IN ('Deployment', 'StatefulSet', 'DaemonSet', 'CronJob')
QUALIFY count(DISTINCT image) OVER (PARTITION BY namespace, kind, name, container) > 1
ORDER BY ALL`,
  },
  owners: {
    question: 'Which team has how many pods? (A join with a collection of your own)',
    query: `SELECT owner.value->>'team' AS team, count(*) AS pods
FROM records AS pod
JOIN records AS owner ON owner.cluster = pod.cluster AND owner.name = pod.namespace
WHERE pod.kind = 'Pod' AND owner.kind = 'owner'
GROUP BY ALL ORDER BY ALL`,
  },
  activity: {
    question: 'How many changes were there each minute?',
    query: `SELECT date_trunc('minute', time) AS minute, cluster, count(*) AS changes
FROM changes
WHERE time > now() - INTERVAL 3 HOUR
GROUP BY ALL ORDER BY ALL`,
  },
  warnings: {
    question: 'Which warnings came most often today?',
    query: `SELECT cluster, namespace, kind, name, reason, sum(count) AS times, max(time) AS last
FROM events
WHERE type = 'Warning' AND time >= current_date
GROUP BY ALL ORDER BY times DESC, name LIMIT 20`,
  },
} satisfies Record<string, SqlExample>;
