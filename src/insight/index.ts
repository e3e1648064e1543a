export type {
  BlindSpot,
  EventMark,
  Examination,
  FieldDifference,
  HealthSpan,
  Lane,
  Level,
  ObjectChange,
  ObjectHealth,
  ObjectName,
  Relation,
  Suspect,
  Symptom,
  Timeline,
  Why,
} from '../events/index.ts';
export { markdownOf } from '../kinds/index.ts';
export type * from './options.ts';
export { timeline } from './timeline.ts';
export { why } from './why.ts';
