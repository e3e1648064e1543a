export { type FieldPath, formatPath, formatStep } from '../../text/index.ts';
