// The functions that Annals adds to DuckDB's. `SQL_FUNCTIONS` describes those that users may call.

const AMOUNTS = { cpu: 'VARCHAR', memory: 'VARCHAR' };
const RESOURCES = { requests: AMOUNTS, limits: AMOUNTS };
const CONTAINERS = [{ name: 'VARCHAR', image: 'VARCHAR', restartPolicy: 'VARCHAR', resources: RESOURCES }];
const POD_SPEC = {
  containers: CONTAINERS,
  initContainers: CONTAINERS,
  ephemeralContainers: CONTAINERS,
  resources: RESOURCES,
};
const STATE = { running: { startedAt: 'TIMESTAMPTZ' }, terminated: { startedAt: 'TIMESTAMPTZ' } };
const STATUSES = [{ name: 'VARCHAR', restartCount: 'BIGINT', state: STATE, lastState: STATE }];

/** The fields that are read of a pod or a workload. DuckDB parses a value once for all of them. */
const OBJECT = JSON.stringify({
  metadata: { creationTimestamp: 'TIMESTAMPTZ' },
  spec: {
    ...POD_SPEC,
    nodeName: 'VARCHAR',
    template: { spec: POD_SPEC },
    jobTemplate: { spec: { template: { spec: POD_SPEC } } },
  },
  status: {
    phase: 'VARCHAR',
    containerStatuses: STATUSES,
    initContainerStatuses: STATUSES,
    ephemeralContainerStatuses: STATUSES,
  },
});

const COUNTS = [{ restartCount: 'BIGINT' }];
const RESTARTS = JSON.stringify({ status: { containerStatuses: COUNTS, initContainerStatuses: COUNTS } });

/** A field of the pod that the object `o` is, or makes. */
export function inPodSpec(field: keyof typeof POD_SPEC): string {
  return `(coalesce(o.spec.${field}, o.spec.template.spec.${field}, o.spec.jobTemplate.spec.template.spec.${field}))`;
}

/** One of some requests or limits, in cores or in bytes. */
export function amountIn(amounts: string, resource: keyof typeof AMOUNTS): string {
  return resource === 'cpu'
    ? `TRY_CAST(quantity(${amounts}.cpu) AS DECIMAL(18,6))`
    : `TRY_CAST(ceil(quantity(${amounts}.memory)) AS BIGINT)`;
}

/** The containers of one list of the object `o`. `role` may refer to the container `c`. */
function containersIn(list: keyof typeof POD_SPEC, statuses: string, role: string): string {
  const status = `list_filter(o.status.${statuses}, lambda s: s.name = c.name)[1]`;
  const cores = (amounts: string): string => amountIn(`c.resources.${amounts}`, 'cpu');
  const bytes = (amounts: string): string => amountIn(`c.resources.${amounts}`, 'memory');
  return `list_transform(
    ${inPodSpec(list)},
    lambda c: {
      container: c.name, role: ${role}, image: c.image,
      cpu_request: ${cores('requests')}, cpu_limit: ${cores('limits')},
      memory_request: ${bytes('requests')}, memory_limit: ${bytes('limits')},
      restarts: (${status}).restartCount,
      started: list_transform([${status}], lambda s: coalesce(
        s.state.running.startedAt, s.state.terminated.startedAt, s.lastState.terminated.startedAt))[1]
    })`;
}

export const MACROS = `
CREATE MACRO quantity(amount) AS coalesce(
  TRY_CAST(amount::VARCHAR AS DOUBLE),
  CASE WHEN suffix(amount::VARCHAR, 'i')
    THEN TRY_CAST((amount::VARCHAR)[:-3] AS DOUBLE) * pow(1024, list_position(['K', 'M', 'G', 'T', 'P', 'E'], (amount::VARCHAR)[-2]))
    ELSE TRY_CAST(
      (amount::VARCHAR)[:-2] || 'e' || 3 * (list_position(['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'], (amount::VARCHAR)[-1]) - 4)
      AS DOUBLE)
  END);

CREATE MACRO annals_object(value) AS from_json(value, '${OBJECT}');

CREATE MACRO annals_containers(o) AS list_concat(
  ${containersIn('containers', 'containerStatuses', `'app'`)},
  ${containersIn('initContainers', 'initContainerStatuses', `if(c.restartPolicy = 'Always', 'sidecar', 'init')`)},
  ${containersIn('ephemeralContainers', 'ephemeralContainerStatuses', `'ephemeral'`)});

-- A macro's argument is worked out wherever it is named. Passing it through a list parses the value only once.
CREATE MACRO containers_of(value) AS list_transform([annals_object(value)], lambda parsed: annals_containers(parsed))[1];

CREATE MACRO restarts_of(value) AS list_transform([from_json(value, '${RESTARTS}')], lambda parsed:
  CASE WHEN parsed IS NOT NULL THEN coalesce(list_sum(list_transform(
    list_concat(parsed.status.containerStatuses, parsed.status.initContainerStatuses), lambda s: s.restartCount
  )), 0)::BIGINT END)[1];
`;
