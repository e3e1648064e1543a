// Stores an object at the location given and closes the bucket. The process must then end by itself.
import { openBucket } from '../../../../src/store/archive/buckets/open.ts';

const bucket = await openBucket(process.argv[2]!, 600_000);
console.log(await bucket.create('from-a-child', Buffer.from('hello')));
bucket.close();
