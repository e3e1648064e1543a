// The types that csv-stringify ships refer to Node's, which would let the page use Node's globals unnoticed. So the
// page is checked against this declaration instead. src/text/csv.ts is also checked against the real one.

export type Options = object;

export function stringify(rows: readonly unknown[], options: Options): string;
