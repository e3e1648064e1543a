/** A scope of only these kinds. */
export const only = (...resources: string[]) => ({ exclude: ['*'], resources });
