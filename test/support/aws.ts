import { join } from 'node:path';

/** Settings that keep an AWS client from the developer's config files and from a cloud machine's metadata service. */
export function withoutAwsAccount(missingDirectory: string): Record<string, string> {
  return {
    AWS_CONFIG_FILE: join(missingDirectory, 'aws-config'),
    AWS_SHARED_CREDENTIALS_FILE: join(missingDirectory, 'aws-credentials'),
    AWS_EC2_METADATA_DISABLED: 'true',
  };
}
