import { startDevEnvironment } from '../../../src/local/dev/environment.ts';

const dev = await startDevEnvironment({ context: process.argv[2] });
await dev.announce();
console.log(JSON.stringify(dev));
process.once('SIGINT', () => void dev.stop());
