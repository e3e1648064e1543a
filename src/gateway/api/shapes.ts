import * as z from 'zod';

// What responses hold, for the OpenAPI document.

const text = z.string();
const time = z.iso.datetime();
const rev = z.int();
const value = z.unknown().optional();
const mark = z.literal(true).optional();
const withheld = mark.describe('The value is secret and the caller may not read it.');

const masked = z
  .object({ value, previous: value, before: value, after: value })
  .optional()
  .describe('If asked for: the values with placeholders for their credentials. Absent if they have none.');

const user = z.object({
  name: text,
  groups: z.array(text).optional(),
  impersonatedBy: text.optional(),
  agent: text.optional(),
  address: text.optional(),
  match: z.enum(['exact', 'probable']),
});

const written = {
  key: text.describe("The record's path."),
  rev,
  createRev: rev,
  time: time.optional(),
  actor: text.optional(),
  ttl: z.number().optional(),
  reason: text.optional(),
  user: user.optional().describe('The Kubernetes user whose request made the change, if that is known.'),
  causedBy: z
    .object({ key: text, time, user })
    .optional()
    .describe('The delete that led a controller to make this one.'),
  manager: text.optional(),
  release: text.optional(),
  owner: text.optional(),
  aliasOf: text.optional(),
  encrypted: mark,
  withheld,
  masked,
};

const invalidRecord = { key: text, rev, code: text, error: text };
const gap = {
  paths: z.array(text),
  from: time,
  to: time.optional(),
  reason: text,
  actor: text.optional(),
  lost: mark,
  trimmed: mark,
};
const parts = z
  .array(z.object({ path: text, since: time, reason: text }))
  .describe('Set if only these paths are stale.');
const stale = z.array(z.object({ collection: text, since: time, reason: text, parts: parts.optional() }));
const freshness = {
  state: z.enum(['live', 'stale']),
  since: time.optional(),
  reason: text.optional(),
  stale,
  disconnected: mark.describe('It is stale because etcd does not answer.'),
};
const unrecordedParts = z.array(
  z.object({
    path: text,
    kind: text.optional(),
    from: time.optional(),
    to: time.optional(),
    reason: text,
    partial: mark.describe('Other parts of the selection were recorded then.'),
    forbidden: mark.describe('It may have been recorded, but the caller may not see it.'),
  }),
);
const unrecorded = unrecordedParts.optional().describe('Set if a mirror did not record all of the selection.');
const next = text.optional().describe('Present if there is more. Pass it as `after`.');

const point = z.object({ rev, time: time.optional() });
const FOR_UNLIMITED = 'Only for a caller who may read every path.';
const archive = z.object({
  oldest: point,
  newest: point,
  changes: z.int(),
  files: z.int(),
  bytes: z.int(),
  backlog: z.object({ changes: z.int(), seconds: z.int() }).describe('What is not shipped yet, and its age.'),
  location: text.optional().describe(FOR_UNLIMITED),
  timeline: text.optional().describe(FOR_UNLIMITED),
  shipper: z.object({ actor: text, since: time }).optional().describe(FOR_UNLIMITED),
  failure: z.object({ since: time, message: text }).optional().describe(`Why shipping fails. ${FOR_UNLIMITED}`),
});

const Entry = z.object({ ...written, value, authored: z.array(text).optional() });

const Event = z.discriminatedUnion('type', [
  z.object({
    type: z.enum(['create', 'update', 'delete']),
    ...written,
    name: text,
    cursor: text,
    value,
    previous: value,
    cause: z.enum(['write', 'expiry', 'mirror', 'move', 'apply', 'outside']),
    inferred: mark,
    firstSeen: mark,
    interval: z.object({ from: time, to: time }).optional(),
    movedFrom: text.optional(),
    movedTo: text.optional(),
  }),
  z.object({ type: z.literal('invalid'), ...invalidRecord, cursor: text, time, actor: text.optional() }),
  z.object({ type: z.literal('gap'), ...gap, rev, cursor: text }),
  z.object({ type: z.literal('synced'), rev, cursor: text }),
  z.object({ type: z.literal('reset'), rev, cursor: text, reason: text }),
]);

const object = z.object({ key: text.describe('Its latest path.'), kind: text, name: text, namespace: text.optional() });
const health = z.object({ level: z.enum(['none', 'ok', 'warn', 'bad']), label: text });
const relation = text.describe('What the object is to the subject, such as self, config or node.');
const objectChange = z.object({
  key: text,
  rev,
  time,
  type: z.enum(['create', 'update', 'delete']),
  object,
  relation,
  summary: text,
  changes: z.array(z.object({ field: text, before: value, after: value })),
  omittedChanges: z.int().optional(),
  author: text.optional(),
  user: written.user,
  causedBy: written.causedBy,
  manager: text.optional(),
  release: text.optional(),
  interval: z.object({ from: time, to: time }).optional().describe('Set if the change was deduced afterwards.'),
  withheld,
});
const examination = {
  subject: object,
  from: time,
  at: time,
  rev,
  gaps: z.array(
    z.object({
      type: z.enum(['outage', 'unrecorded', 'unreachable', 'forbidden', 'truncated']),
      paths: z.array(text),
      from: time,
      to: time.optional(),
      reason: text,
    }),
  ),
};

const Why = z.object({
  ...examination,
  health,
  since: time.nullable().describe('When the trouble began. Null if none was found.'),
  mayBeEarlier: mark,
  recovered: time.optional(),
  deleted: time.optional(),
  symptoms: z.array(
    z.object({
      source: z.enum(['status', 'event']),
      reason: text,
      message: text,
      time,
      objects: z.array(object),
      count: z.int(),
      summary: text,
    }),
  ),
  suspects: z
    .array(
      objectChange.extend({
        likelihood: z.enum(['likely', 'possible', 'unlikely']),
        reasons: z.array(text),
        undo: text.optional(),
      }),
    )
    .describe('Guesses, the likeliest first.'),
  later: z.array(objectChange),
  unwell: z.array(z.object({ object, health })).optional().describe('For a namespace.'),
});

const Timeline = z.object({
  ...examination,
  lanes: z.array(
    z.object({
      object,
      relation,
      spans: z.array(health.extend({ from: time, to: time })),
      changes: z.array(objectChange),
      events: z.array(z.object({ time, last: time, type: text, reason: text, message: text, count: z.int() })),
      omittedMarks: z.int().optional(),
      coarse: mark.describe('Neighbouring spans were joined.'),
    }),
  ),
  omitted: z.object({ pods: z.int(), others: z.int() }),
  releases: z.array(z.object({ release: text, time })),
});

/** The API's named shapes. */
export const shapes = {
  Entry,
  Event,
  Deletion: z.object({ key: text, rev }),
  ListResult: z.object({
    items: z.array(Entry),
    rev,
    cursor: text,
    invalid: z.array(z.object(invalidRecord)),
    stale,
    unrecorded,
    next,
  }),
  History: z.object({ items: z.array(Event), next, unrecorded }),
  Diff: z.object({
    from: rev,
    to: rev,
    changes: z.array(
      z.object({
        type: z.enum(['added', 'removed', 'changed']),
        key: text,
        before: value,
        after: value,
        patch: z.array(z.object({ op: text, path: text, value })),
        users: z.array(user).optional(),
        encrypted: mark,
        withheld,
        masked,
      }),
    ),
    invalid: z.array(z.object(invalidRecord)),
    gaps: z.array(z.object(gap)),
    unrecorded,
  }),
  Coverage: z.object({
    unrecorded: unrecordedParts,
    gaps: z.array(z.object(gap)).describe("The mirror's outages that were under way at the end of that time."),
    visible: z.array(text).optional().describe('Set if the caller may see only these paths of the selection.'),
    unnamed: z
      .array(z.object({ from: time, to: time }))
      .optional()
      .describe('The times in which no source of user names was heard. Absent if none ever was.'),
    missingNamespace: z
      .object({ name: text, deleted: time.optional() })
      .optional()
      .describe('Set if the cluster did not have the `namespace` then, and the caller may know that.'),
  }),
  Staleness: z.object({ items: stale }),
  Position: z.object({ rev, cursor: text }),
  Mirror: z.object({
    hasRun: z.boolean(),
    leader: text.optional().describe(FOR_UNLIMITED),
    namespaces: z.array(text).optional().describe(FOR_UNLIMITED),
    labels: text.optional().describe(FOR_UNLIMITED),
    problems: z
      .array(z.object({ key: text, message: text }))
      .optional()
      .describe(FOR_UNLIMITED),
  }),
  Report: z
    .object({
      prefix: text,
      endpoints: z.array(text),
      rev,
      etcd: z.object({}),
      journal: z.object({}),
      mirror: z.array(z.object({ collection: text, state: text })),
      collections: z.array(z.object({ collection: text, records: z.int() })),
      consumers: z.array(z.object({ name: text, kind: text })),
      controllers: z.array(z.object({ name: text })),
      warnings: z.array(text),
    })
    .describe('What `registry.status()` gives in the library.'),
  Kinds: z.object({
    items: z.array(
      z.object({
        name: text,
        kind: text,
        group: text,
        version: text,
        resource: text,
        singular: text.optional(),
        shortNames: z.array(text).optional(),
        namespaced: z.boolean(),
        path: text,
        columns: z.array(z.object({ name: text, type: text, jsonPath: text, wide: mark })).optional(),
        gone: mark.describe('The cluster no longer serves the kind.'),
        unrecorded: text.optional().describe('Why the kind is not recorded.'),
      }),
    ),
  }),
  Activity: z.object({
    buckets: z.array(z.object({ time, create: z.int(), update: z.int(), delete: z.int() })),
    gaps: z.array(z.object(gap)),
    releases: z.array(
      z.object({
        release: text,
        time,
        rollbackTo: z.int().optional().describe('For a rollback, the number of the release that it returned to.'),
        setCreateRev: rev.optional().describe('Differs between releases of one name, if their set was made anew.'),
      }),
    ),
    countedFrom: time.optional().describe('Set if the changes before this time are not counted.'),
    archiveUnavailable: mark.describe(
      'They are not counted because the archive cannot be reached, not for their number.',
    ),
  }),
  Why,
  Timeline,
  Heartbeat: z.object({ type: z.literal('heartbeat'), ...freshness, interval: z.int().describe('Milliseconds.') }),
  Status: z.object({
    ...freshness,
    cluster: text,
    clusters: z.array(text),
    time,
    rev: rev.optional(),
    oldest: point.optional(),
    archive: archive.optional().describe('Absent if the registry has no archive.'),
    collections: z.array(
      z.object({ root: text, segments: z.array(text), version: z.int(), encrypted: z.boolean(), builtIn: z.boolean() }),
    ),
    caller: z.object({
      name: text,
      access: z.enum(['read', 'write']),
      paths: z.array(text),
      namespaces: z.array(text).optional(),
      secrets: z.boolean().describe('Whether the caller may see secret values anywhere.'),
      mark: text.describe('It changes whenever what the caller may see does.'),
      unlimited: mark.describe('The caller may read every path.'),
    }),
  }),
  SqlResult: z.object({
    columns: z.array(z.object({ name: text, type: text })),
    rows: z.array(z.record(text, z.unknown())),
    sources: z
      .array(
        z.object({
          cluster: text,
          rev,
          stale,
          gaps: z.array(z.object(gap)),
          unrecorded: unrecordedParts,
          unnamed: z.union([z.array(z.object({ from: time, to: time })), z.literal('always')]).optional(),
          unknownKinds: z.array(z.object({ kind: text, meant: text.optional(), table: text.optional() })).optional(),
          missingNamespaces: z.array(z.object({ name: text, deleted: time.optional() })).optional(),
          withheld: z.array(text).optional(),
          unreadable: mark,
          forbidden: mark.describe('Of what the query asks of some table, the caller may see nothing.'),
          limited: mark.describe('The caller may see only a part of this cluster.'),
        }),
      )
      .describe('What the query read of each cluster, and what that lacks.'),
  }),
  Problem: z.object({
    title: text,
    status: z.int(),
    code: text,
    detail: text,
    field: text.optional().describe('The parameter or header at fault.'),
    expected: rev.optional(),
    actual: rev.optional(),
    oldest: rev.optional(),
    oldestTime: time.optional(),
  }),
};
