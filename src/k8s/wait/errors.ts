import { formatWait } from '../../async/index.ts';
import { AnnalsError, type ErrorCode } from '../../errors/index.ts';
import { describeObject, type Stored } from '../objects.ts';
import type { AwaitedResource } from './types.ts';

/** What was known of a resource when the wait on it ended. */
export interface LastSeen {
  resource: AwaitedResource;
  detail: string;
  object?: Stored;
}

const nameOf = ({ resource }: LastSeen): string => describeObject(resource.kind, resource);

/** What the errors of a wait on one object have in common. */
export class WaitError extends AnnalsError {
  readonly resource: AwaitedResource;
  /** The reason, or the state last seen. */
  readonly detail: string;
  /** The object as last seen. */
  readonly object: Stored | undefined;

  constructor(code: ErrorCode, message: string, seen: LastSeen, options?: ErrorOptions) {
    super(code, message, options);
    this.resource = seen.resource;
    this.detail = seen.detail;
    this.object = seen.object;
  }
}

/** The condition was not met in time. If the cluster was out of reach at the end, `cause` says why. */
export class WaitTimeoutError extends WaitError {
  constructor(seen: LastSeen, timeout: number, cause?: Error) {
    const outage = cause ? ` Since then: ${cause.message}` : '';
    const message = `Timed out after ${formatWait(timeout)} waiting for ${nameOf(seen)}.`;
    super('TIMEOUT', `${message} Last seen: ${seen.detail}.${outage}`, seen, cause && { cause });
  }
}

/** The object failed or was deleted, so that waiting longer is pointless. */
export class StatusFailedError extends WaitError {
  constructor(seen: LastSeen) {
    super('FAILED', `${nameOf(seen)} failed: ${seen.detail}.`, seen);
  }
}

/** The condition does not apply to the object's kind. This error appears in results, but a wait never throws it. */
export class WaitSkippedError extends WaitError {
  constructor(seen: LastSeen) {
    super('INVALID', `Skipped waiting for ${nameOf(seen)}: ${seen.detail}.`, seen);
  }
}
