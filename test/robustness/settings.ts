/** `npm run test:robustness` and `npm run test:fuzz` run long, and with a new seed each time. */
export const isLong = process.env.MODE === 'long';

export const seed = Number(process.env.SEED ?? (isLong ? Math.floor(Math.random() * 1e6) : 1));
