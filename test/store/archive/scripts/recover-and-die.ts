// Starts a recovery, and is killed once some records have been written.
import { recoverRegistry } from 'annals';

const [location, endpoints, prefix] = process.argv.slice(2);
await recoverRegistry(location, { endpoints, prefix, onProgress: () => process.kill(process.pid, 'SIGKILL') });
