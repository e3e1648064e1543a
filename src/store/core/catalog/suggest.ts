function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++)
      next.push(Math.min(next[j]! + 1, row[j + 1]! + 1, row[j]! + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length]!;
}

/** The root that `segments` most likely meant to start with, if any is close. */
export function nearestRoot(segments: readonly string[], roots: readonly string[]): string | undefined {
  const scored = roots.map((root) => {
    const typed = segments.slice(0, root.split('/').length).join('/').toLowerCase();
    return { root, distance: typed.startsWith(root) ? 1 : editDistance(typed, root.toLowerCase()) };
  });
  const best = scored.sort((a, b) => a.distance - b.distance)[0];
  return best && best.distance <= Math.max(2, best.root.length / 3) ? best.root : undefined;
}
