export { secureContextOf } from './context.ts';
export { followFiles } from './renewal.ts';
