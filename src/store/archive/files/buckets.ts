import type { Bucket } from '../buckets/bucket.ts';
import { openBucket } from '../buckets/open.ts';
import { Contents } from './contents.ts';
import { Timeline } from './timeline.ts';

/** The buckets that one connection has opened. It is seldom more than one. */
export class Buckets {
  readonly timeout: number;
  readonly #opened = new Map<string, Promise<Bucket>>();
  #contents: Contents | undefined;

  constructor(timeout: number) {
    this.timeout = timeout;
  }

  open(location: string): Promise<Bucket> {
    if (!this.#opened.has(location)) this.#opened.set(location, openBucket(location, this.timeout));
    return this.#opened.get(location)!;
  }

  /** The contents of a timeline. Those of the timeline that was last asked for are shared, with what they remember. */
  async contentsOf(location: string, name: string): Promise<Contents> {
    const bucket = await this.open(location);
    const { timeline } = this.#contents ?? {};
    if (timeline?.bucket !== bucket || timeline.name !== name)
      this.#contents = new Contents(new Timeline(bucket, name));
    return this.#contents!;
  }

  async close(): Promise<void> {
    for (const result of await Promise.allSettled(this.#opened.values())) {
      if (result.status === 'fulfilled') result.value.close();
    }
  }
}
