import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Client, Status } from '../../client/index.ts';
import type { Navigate, Route } from './route.ts';

/** What every part of the page works from. */
export interface Page {
  client: Client;
  status: Status;
  route: Route;
  navigate: Navigate;
  /** The gateway's clock, in milliseconds. It ticks every two seconds and at each live change. */
  now: number;
}

/** Provides the {@link Page}. */
export const PageContext = createContext<Page | undefined>(undefined);

/** The {@link Page}. */
export function usePage(): Page {
  return useContext(PageContext) as Page;
}
