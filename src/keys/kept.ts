const KEPT = /^manifest\/(version|release)\/(.+)\/[^/]+$/;

/** The path under which all kept copies lie. */
export const KEPT_UNDER = ['manifest/version', 'manifest/release'] as const;

/**
 * For a record that keeps a past value of another beyond retention, the path of that other record. A set keeps its
 * latest releases so, and their manifests.
 */
export function originalOf(path: string): string | undefined {
  const [, kind, rest] = KEPT.exec(path) ?? [];
  return kind && `manifest/${kind === 'version' ? 'object' : 'set'}/${rest}`;
}
