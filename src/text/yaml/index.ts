export { printYaml } from './print.ts';
