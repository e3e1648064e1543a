import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { AnnalsError } from '../../../errors/index.ts';

export const S3_SCHEME = 's3://';

const FORMS = 'Give a directory, or s3://BUCKET/PATH.';
/** No system takes a longer path. */
const LONGEST = 4096;
const BUCKET_NAME = /^(?!.*\.\.)[a-z\d][a-z\d.-]{1,61}[a-z\d]$/;

/**
 * The canonical form of an archive's location: an absolute directory, `s3://BUCKET` or `s3://BUCKET/PATH`. An S3 path is
 * taken literally, without percent-decoding. A refusal never quotes a URL, because the URL may hold a password.
 */
export function parseLocation(text: string): string {
  if (text.trim() === '') throw invalid(`is empty. ${FORMS}`);
  if (text.length > LONGEST) throw invalid(`has more than ${LONGEST} characters. ${FORMS}`);
  if (/\p{Cc}/u.test(text)) throw invalid(`has a line break or another control character. ${FORMS}`);
  if (text !== text.trim()) throw invalid('begins or ends with a space. Remove the space.');
  if (text.startsWith('~')) throw invalid('begins with a ~ that no shell has expanded. Give the full path.');
  // Taken for a directory, this slip would put the history on the local disk, with no error.
  if (/^s3;?\/\//i.test(text)) throw invalid(`lacks the colon of s3://. ${FORMS}`);
  // A scheme has at least two letters, so that a Windows drive is not taken for a scheme.
  if (!/^(s3:|file:|[a-z][a-z\d+.-]+:\/)/i.test(text)) return resolve(text);

  const [, scheme, rest] = /^(s3|file):\/\/(.*)$/is.exec(text) ?? [];
  if (scheme === undefined || rest === undefined) {
    throw invalid(`is a URL that begins with neither s3:// nor file://. ${FORMS}`);
  }
  // A secret key may contain a slash, so the @ that follows a password can come after the first slash.
  if (/^[^/]*(@|:.*@)/.test(rest)) {
    throw invalid('must not hold a user or password. For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.');
  }
  if (/[?#]/.test(rest)) {
    throw invalid('must not have a query (?) or a fragment (#). For S3, set AWS_REGION or AWS_ENDPOINT_URL instead.');
  }
  return scheme.toLowerCase() === 's3' ? parseS3(rest) : parseFileUrl(text);
}

/** Refuses the name of an object or folder that could lead out of the location, as a damaged manifest might give. */
export function checkName(name: string): string {
  if (name.startsWith('/') || name.split(/[/\\]/).includes('..')) {
    throw new AnnalsError('INVALID', `${JSON.stringify(name)} cannot name a file inside an archive.`);
  }
  return name;
}

function parseS3(rest: string): string {
  const [bucket = '', ...folders] = rest.replace(/\/+$/, '').split('/');
  if (!BUCKET_NAME.test(bucket)) {
    throw invalid(
      'has a bad bucket name. A name has 3 to 63 lower-case letters, digits, dots and hyphens, and begins and ends ' +
        'with a letter or digit. To name a server, set AWS_ENDPOINT_URL.',
    );
  }
  if (folders.some((folder) => ['', '.', '..'].includes(folder))) {
    throw invalid('has a doubled slash, or a folder named . or .., in its path. Write the path without them.');
  }
  return S3_SCHEME + [bucket, ...folders].join('/');
}

function parseFileUrl(url: string): string {
  try {
    if (!/^file:\/\/$/i.test(url)) return resolve(fileURLToPath(url));
  } catch {
    // Node's error quotes the URL, so it is not kept as the cause.
  }
  throw invalid('is not the URL of a directory on this machine. Write file:///PATH, with three slashes.');
}

function invalid(problem: string): AnnalsError {
  return new AnnalsError('INVALID', `The archive's location ${problem}`);
}
