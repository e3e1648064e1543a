export type { FieldDifference, Level, ObjectHealth } from '../events/index.ts';
export { authoredFieldsOf, LAST_APPLIED } from './assigned.ts';
export { authorOf, describeCascade, describeUser } from './authors.ts';
export {
  changedFields,
  type ChangeSummary,
  editedFields,
  gapSentence,
  isFirstSeen,
  isRoutine,
  listFields,
  summarizeUpdate,
  withoutBookkeeping,
} from './changes.ts';
export {
  type ClusterEvent,
  concerns,
  describeEvent,
  EVENT_FIELDS,
  EventFolder,
  EVENTS,
  isEventPath,
  objectOfEvent,
  readEvent,
} from './cluster-events.ts';
export { cellsOf, columnsOf, type KindColumn } from './columns.ts';
export { COPIES, findCredentials, SHORTEST_RECOGNISED } from './credentials/find.ts';
export { byId, keepLive, mask, maskPair, replaceCredentials, scrub } from './credentials/mask.ts';
export { builtInRule, type CredentialOptions, type CredentialRule, credentialRule } from './credentials/names.ts';
export { countOf, encrypted, isPlaceholder, PLACEHOLDER, WITHHELD, withheld } from './credentials/placeholders.ts';
export { type Credential, placeholdersIn, withheldFields } from './credentials/places.ts';
export { differences } from './differences.ts';
export { areTextFiles, changedLines } from './excerpts.ts';
export { describeField, describeFieldBriefly, isWithheldChange } from './field-text.ts';
export { healthFields, healthOf, isUnwell, LEVELS, replicasOf, worse } from './health.ts';
export { anyHomeOf, companionOf, recordIdOf, movesWithin } from './identity.ts';
export { isJsonPath, LONGEST_JSON_PATH, valuesAt } from './json-path.ts';
export { applicablePart, isAggregatedRole, isServerAnnotation } from './manifest.ts';
export { joinHalves, type JoinedDifference, joinMovedDifferences, joinMoves, movableUidOf } from './moves.ts';
export {
  BUILT_IN_KINDS,
  findKind,
  parseWorkloadSegment,
  pathOfKind,
  rootOf,
  tableOf,
  workloadSegment,
} from './names.ts';
export { isCluster, isPerson } from './people.ts';
export { type Problem, problemsOf } from './problems.ts';
export {
  bindsAccount,
  objectNameOf,
  type Owner,
  ownersOf,
  podTemplateOf,
  RBAC,
  type Reference,
  referencesOf,
  selects,
} from './relations.ts';
export { describeOutcome, foldHistory, type HistoryEntry, RolloutFolder, startsRollout } from './rollouts.ts';
export { isStandardGroup, resolveKind, STANDARD_KINDS } from './standard.ts';
export { markdownOf } from './story/markdown.ts';
export { creditOf, describeBlindSpot, describeObject, headlineOf, timingOf, verdictOf } from './story/sentences.ts';
export { missingNamespaceSentence, unrecordedSentences } from './unrecorded.ts';
export { conditionAt, isKubeObject, labelsOf, listAt, numberAt, textAt } from './values.ts';
export { labelsOfChange } from './labels.ts';
export { SQL_EXAMPLES } from './sql/examples.ts';
export { sqlNotices } from './sql/notices.ts';
export { SQL_FUNCTIONS, SQL_TABLES, type TableName } from './sql/tables.ts';
export { wideColumnsOf } from './wide-columns.ts';
