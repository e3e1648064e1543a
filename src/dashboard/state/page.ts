import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Client, KindStatus, Status } from '../../client/index.ts';
import type { TimeWindow } from '../model/window.ts';
import type { Navigate, Route } from './route.ts';

/** The state that all parts of the page share. */
export interface PageState {
  client: Client;
  status: Status;
  /** The Kubernetes kinds that the mirror has met. Undefined until they have been read. */
  kinds: readonly KindStatus[] | undefined;
  route: Route;
  navigate: Navigate;
  /** The gateway's clock, in milliseconds. It ticks every two seconds and at each live change. */
  now: number;
  /** The time that the chart shows. */
  timeWindow: TimeWindow;
}

export const PageContext = createContext<PageState | undefined>(undefined);

export function usePage(): PageState {
  return useContext(PageContext) as PageState;
}
