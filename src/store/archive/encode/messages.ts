import type { ErrorCode } from '../../../errors/index.ts';
import type { Jobs } from './jobs.ts';

export type JobName = keyof Jobs;
export type JobInput<Name extends JobName> = Parameters<Jobs[Name]>[0];
export type JobResult<Name extends JobName> = Awaited<ReturnType<Jobs[Name]>>;

/** Asks the encoder's thread to run one job. */
export interface JobRequest {
  name: JobName;
  input: unknown;
  location: string;
  timeline: string;
  timeout: number;
}

export type JobReply = { result: unknown } | { code: ErrorCode; message: string };
