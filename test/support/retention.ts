import type { Registry } from 'annals';
import { vi } from 'vitest';

/** Drops history up to `rev` just when a reader has settled on the revision from which to read it. */
export function trimWhenRead(registry: Registry, rev: number): void {
  const history = registry.history.bind(registry);
  const spy = vi.spyOn(registry, 'history').mockImplementation(async function* (selection, options) {
    if (typeof options?.since === 'number') {
      spy.mockRestore();
      await registry.journal.trim(rev);
    }
    yield* history(selection, options);
  });
}
