export { AnnalsError, type ErrorCode, hasCode } from './errors/index.ts';
export * from './keys/index.ts';
export * from './store/index.ts';
