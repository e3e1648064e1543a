import { AnnalsError } from '../../errors/index.ts';

/** What a registry may be called among several. */
export const CLUSTER_NAME = /^\w[\w.-]*$/;

/** Runs work on one registry of several. If it fails, the error keeps its code and names the cluster. */
export async function inCluster<T>(name: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (!(cause instanceof AnnalsError)) throw cause;
    throw new AnnalsError(cause.code, `Cluster ${name}: ${cause.message}`, { cause });
  }
}
