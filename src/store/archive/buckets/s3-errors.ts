import type { AnnalsError } from '../../../errors/index.ts';
import { archiveUnavailable } from './bucket.ts';

export const CHECK_SERVER = 'Check the network and the server, and AWS_ENDPOINT_URL if it is set.';

const WRONG_KEYS = /^(InvalidAccessKeyId|SignatureDoesNotMatch|InvalidToken|ExpiredToken|TokenRefreshRequired)/;
const WRONG_REGION = /^(PermanentRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraint)/;
const FULL = /Quota|StorageFull|InsufficientStorage/;

/** What the SDK tells about a failed request. */
export interface S3Failure {
  /** S3's name for the error, such as `NoSuchKey`. */
  name: string;
  /** The HTTP status, if the server answered. */
  status: number | undefined;
  /** The system's code for a failed connection, such as `ECONNREFUSED`. */
  code: string | undefined;
  /** How many times the SDK sent the request. */
  attempts: number;
}

export function failureOf(error: unknown): S3Failure {
  type Thrown = NodeJS.ErrnoException & { $metadata?: { httpStatusCode?: number; attempts?: number } };
  const { name, code, $metadata } = error as Thrown;
  return { name, code, status: $metadata?.httpStatusCode, attempts: $metadata?.attempts ?? 1 };
}

/**
 * Says what a failed request means and what to do. The SDK's error is neither quoted nor kept as the cause, because S3
 * repeats the access key and the session token in some of its answers.
 */
export function explainS3(location: string, error: unknown): AnnalsError {
  return archiveUnavailable(location, problemOf(failureOf(error)));
}

function problemOf({ name, status, code }: S3Failure): string {
  if (/^(Credentials|Token)ProviderError$/.test(name)) {
    return (
      'cannot be reached: this process has no credentials for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, ' +
      'or AWS_PROFILE, or give the process a role.'
    );
  }
  if (name === 'NoSuchBucket') {
    return 'cannot be reached: there is no such bucket. Create the bucket, or check its name and AWS_ENDPOINT_URL.';
  }
  if (WRONG_KEYS.test(name)) {
    return `denied access: the credentials are wrong or have expired (${name}). Check this process's AWS_* settings.`;
  }
  if (WRONG_REGION.test(name)) return `is in another region (${name}). Set AWS_REGION to the bucket's region.`;
  if (name === 'RequestTimeTooSkewed') return "denied access: this machine's clock is wrong. Correct the clock.";
  if (status === 507 || FULL.test(name)) {
    return `cannot be written: its disk or quota is full (${name}). Free some space, or raise the quota.`;
  }
  if (status === 401 || status === 403) {
    return (
      'denied access, or is read-only. Check that the credentials are right, and that they allow s3:ListBucket, ' +
      's3:GetObject, s3:PutObject and s3:DeleteObject there.'
    );
  }
  if (status === 501) {
    return `is on a server that lacks something Annals needs (${name}). Use a server with conditional writes.`;
  }
  if (status !== undefined) return `gave an unexpected answer (${name}, status ${status}). ${CHECK_SERVER}`;
  if (code === 'ERR_INVALID_URL') return 'cannot be reached: the endpoint is not a URL. Correct AWS_ENDPOINT_URL.';
  if (code !== undefined) return `is unreachable (${code}). ${CHECK_SERVER}`;
  return `cannot be reached (${name}). Check AWS_REGION, AWS_ENDPOINT_URL and the other AWS_* settings.`;
}
