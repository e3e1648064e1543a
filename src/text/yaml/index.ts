export type { JsonSchema } from './admits.ts';
export { type Document, parseDocuments } from './documents.ts';
export { AS_KUBECONFIG, asRecord } from './meanings.ts';
export { printYaml } from './print.ts';
