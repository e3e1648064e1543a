// What reads and streams deliver. The store and the browser client share these types, so they import nothing of Node.
export type * from './coverage.ts';
export type * from './diff.ts';
export type * from './objects.ts';
export * from './stream.ts';
export * from './users.ts';
export type * from './why.ts';
export type * from './requests.ts';
export type * from './sql.ts';
