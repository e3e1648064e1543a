import type { Bucket } from './bucket.ts';
import { DirectoryBucket } from './directory.ts';
import { parseLocation, S3_SCHEME } from './location.ts';

export { parseLocation };

/**
 * Opens the bucket at a location, without yet checking that it can be reached. Each call on the bucket may take
 * `timeoutMs` milliseconds, plus a second for each megabyte that it moves.
 */
export async function openBucket(location: string, timeoutMs: number): Promise<Bucket> {
  const canonical = parseLocation(location);
  if (!canonical.startsWith(S3_SCHEME)) return new DirectoryBucket(canonical, timeoutMs);
  // The S3 client is large, so only a process that uses S3 loads it.
  const { S3Bucket } = await import('./s3.ts');
  return S3Bucket.open(canonical, timeoutMs);
}
