import { S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';

const DEFAULT_REGION = 'us-east-1';
const NO_VERSION_WARNING = 'AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED';

const ignore = (): void => {};
const SILENT = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** Makes a client with the standard credential chain and the usual AWS settings, from variables or config files. */
export async function makeClient(): Promise<S3Client> {
  // The SDK tells which settings it has found only through a client, so a first client is made just to read them.
  const reader = quietClient({});
  try {
    const region = await reader.config.region().catch((error: unknown) => {
      if (error instanceof Error && error.message.startsWith('Region is missing')) return DEFAULT_REGION;
      throw error;
    });
    // Servers other than Amazon's seldom have a host name for each bucket.
    const forcePathStyle = Boolean(await reader.config.serviceConfiguredEndpoint?.());
    return quietClient({ region, forcePathStyle, followRegionRedirects: true });
  } finally {
    reader.destroy();
  }
}

/**
 * On Node 20 the constructor warns that later versions of the SDK need a newer Node. Annals pins its version, so the
 * warning does not apply. Only a variable turns it off, and no other code runs before that variable is restored.
 */
function quietClient(config: S3ClientConfig): S3Client {
  const before = process.env[NO_VERSION_WARNING];
  process.env[NO_VERSION_WARNING] = 'true';
  try {
    return new S3Client({ ...config, logger: SILENT });
  } finally {
    if (before === undefined) delete process.env[NO_VERSION_WARNING];
    else process.env[NO_VERSION_WARNING] = before;
  }
}
