import { usageError } from '../exit.ts';

export function notify(): Promise<void> {
  return Promise.reject(usageError('This build declares notify, but cannot post yet.'));
}
