import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Client, Status } from '../../client/index.ts';
import type { Navigate, Route } from './route.ts';

/** The state that all parts of the page share. */
export interface PageState {
  client: Client;
  status: Status;
  route: Route;
  navigate: Navigate;
  /** The gateway's clock, in milliseconds. It ticks every two seconds and at each live change. */
  now: number;
}

export const PageContext = createContext<PageState | undefined>(undefined);

export function usePage(): PageState {
  return useContext(PageContext) as PageState;
}
