import { useEffect, useState } from 'preact/hooks';
import { formatTime } from '../model/time.ts';
import type { Navigate, Route } from './route.ts';

/** The page knows the gateway's clock only to within this many milliseconds. */
const CLOCK_SLACK_MS = 5000;
const NOTICE_MS = 15_000;

/**
 * Keeps times that have not come yet out of the route, since they would show the present under another name. It returns
 * the route without them, and for a while a sentence that says what was left out.
 */
export function useReachedRoute(route: Route, navigate: Navigate, now: number): [route: Route, notice?: string] {
  const isAhead = (time: string | undefined): boolean => Date.parse(time ?? '') > now + CLOCK_SLACK_MS;
  // A revision has been reached even if its writer's clock was ahead.
  const names = (['at', 'from'] as const).filter((name) => isAhead(route[name]) && !(name === 'at' && route.rev));
  const ahead = names[0] && route[names[0]];
  const without: Route = Object.fromEntries(names.map((name) => [name, undefined]));
  const [refused, setRefused] = useState<string>();
  useEffect(() => {
    if (ahead) navigate(without, { replace: true });
    if (ahead || route.at) setRefused(ahead);
  }, [ahead, route.at]);
  useEffect(() => {
    const timer = setTimeout(() => setRefused(undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [refused]);
  return [
    ahead ? { ...route, ...without } : route,
    refused && `${formatTime(refused)} has not come yet, so this is the present.`,
  ];
}
