import { editDistance } from '../../../text/index.ts';

/** The root that `segments` most likely meant to start with, if any is close. */
export function nearestRoot(segments: readonly string[], roots: readonly string[]): string | undefined {
  const scored = roots.map((root) => {
    const typed = segments.slice(0, root.split('/').length).join('/').toLowerCase();
    return { root, distance: typed.startsWith(root) ? 1 : editDistance(typed, root.toLowerCase()) };
  });
  const best = scored.sort((a, b) => a.distance - b.distance)[0];
  return best && best.distance <= Math.max(2, best.root.length / 3) ? best.root : undefined;
}
