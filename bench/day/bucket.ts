import { GetObjectCommand, paginateListObjectsV2, S3Client } from '@aws-sdk/client-s3';
import type { LocalS3 } from 'annals/testing';

interface Manifest {
  horizon: { rev: number };
  files: { after: number; through: number }[];
}

/** Looks into the archive's bucket from outside, and counts from its manifests what the shipper has done. */
export class BucketObserver implements Disposable {
  /** In how many looks some files had been deleted since the look before. */
  sweeps = 0;
  readonly #client: S3Client;
  readonly #bucket: string;
  #names = new Set<string>();
  readonly #horizons = new Set<number>();
  /** For each revision after which a change file has begun, the revisions at which such files ended. */
  readonly #ends = new Map<number, Set<number>>();

  constructor({ endpoint, location }: LocalS3) {
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
    this.#client = new S3Client({ endpoint, forcePathStyle: true });
    this.#bucket = new URL(location).host;
  }

  get drops(): number {
    return [...this.#horizons].filter((rev) => rev > 0).length;
  }

  get shipments(): number {
    return new Set([...this.#ends.values()].flatMap((ends) => [...ends])).size;
  }

  /** A merged file begins where an earlier file began, and ends later. */
  get merges(): number {
    return [...this.#ends.values()].reduce((sum, ends) => sum + ends.size - 1, 0);
  }

  /** All that the bucket holds, in use or not. */
  async look(): Promise<{ files: number; bytes: number }> {
    const names = new Set<string>();
    let bytes = 0;
    for await (const { Contents = [] } of paginateListObjectsV2({ client: this.#client }, { Bucket: this.#bucket })) {
      for (const { Key, Size } of Contents) {
        names.add(Key!);
        bytes += Size!;
        if (Key!.includes('/manifests/') && !this.#names.has(Key!)) await this.#read(Key!);
      }
    }
    if ([...this.#names].some((name) => name.endsWith('.parquet') && !names.has(name))) this.sweeps++;
    this.#names = names;
    return { files: names.size, bytes };
  }

  [Symbol.dispose](): void {
    this.#client.destroy();
  }

  async #read(name: string): Promise<void> {
    const { Body } = await this.#client.send(new GetObjectCommand({ Bucket: this.#bucket, Key: name }));
    // The same folder holds the lists that manifests refer to.
    const { horizon, files = [] } = JSON.parse(await Body!.transformToString()) as Partial<Manifest>;
    if (horizon) this.#horizons.add(horizon.rev);
    for (const { after, through } of files) this.#ends.set(after, (this.#ends.get(after) ?? new Set()).add(through));
  }
}
