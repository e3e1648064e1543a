import { parentPort } from 'node:worker_threads';
import { AnnalsError, messageOf } from '../../../errors/index.ts';
import { Buckets } from '../files/buckets.ts';
import { Timeline } from '../files/timeline.ts';
import { Jobs } from './jobs.ts';
import type { JobReply, JobRequest } from './messages.ts';
import type { BuiltInRules } from './rules.ts';

/** Answers the requests of the thread that started this one. */
export function serveJobs(rules: BuiltInRules): void {
  let buckets: Buckets | undefined;
  const run = async ({ name, input, location, timeline, timeout }: JobRequest): Promise<JobReply> => {
    try {
      buckets ??= new Buckets(timeout);
      const jobs = new Jobs(new Timeline(await buckets.open(location), timeline), rules);
      return { result: await jobs[name](input as never) };
    } catch (error) {
      if (error instanceof AnnalsError) return { code: error.code, message: error.message };
      return {
        code: 'FAILED',
        message: `A file for the archive at ${location} could not be made: ${messageOf(error)}`,
      };
    }
  };
  parentPort!.on('message', (request: JobRequest) => void run(request).then((reply) => parentPort!.postMessage(reply)));
}
