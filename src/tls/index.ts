export { secureContextOf } from './context.ts';
