/** Calls to the console's routes, with the token that the person signed in with. */

import { keepPreviousData, QueryClient, queryOptions, useMutation, useQuery } from "@tanstack/react-query";
import type { InboxRow, Place, Session, StepDetail, Thread, ThreadDetail, ThreadPage } from "./model";

export type Reason = "unavailable" | "signed_out" | "conflict" | "damaged" | "not_found" | "other";

export class ApiError extends Error {
  constructor(
    readonly reason: Reason,
    message: string,
  ) {
    super(message);
  }
}

declare module "@tanstack/react-query" {
  interface Register {
    defaultError: ApiError;
  }
}

export const queries = new QueryClient({
  defaultOptions: {
    // The browser's idea of being offline says nothing about a server on this machine.
    queries: { retry: false, networkMode: "always", gcTime: 60_000 },
    mutations: { networkMode: "always" },
  },
});

export const token = (): string => sessionStorage.getItem("token") ?? localStorage.getItem("token") ?? "";

export function signIn(secret: string, remember: boolean): void {
  (remember ? localStorage : sessionStorage).setItem("token", secret);
}

/** Forgets the drafts and all that was loaded too, since the next person may be of another tenant. */
export function signOut(): void {
  sessionStorage.clear();
  localStorage.removeItem("token");
  location.reload();
}

export async function send(route: string, body: object, secret = token()): Promise<Response> {
  const headers = { "content-type": "application/json", authorization: `Bearer ${encodeURIComponent(secret)}` };
  const response = await fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new ApiError("unavailable", "The console does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({
    reason: response.status > 500 ? "unavailable" : "other",
    message: `The console, or a proxy in front of it, answered with HTTP ${response.status}.`,
  }));
  throw new ApiError(problem.reason, problem.message);
}

export async function call<T>(route: string, body: object = {}): Promise<T> {
  return (await send(route, body)).json();
}

export function read<T>(route: string, body: object = {}) {
  return queryOptions({ queryKey: [route, body], queryFn: () => call<T>(route, body) });
}

/** For what belongs to a checkpoint, and so never changes. */
export function fixed<T>(route: string, body: object) {
  return queryOptions({ ...read<T>(route, body), staleTime: Number.POSITIVE_INFINITY });
}

/** A checkpoint gains writes while it is the latest, so then its query depends on the revision. */
export function stepQuery(place: Place, thread: Thread, isLatest = place.id === thread.head_id) {
  return fixed<StepDetail>("step", { ...place, revision: isLatest ? thread.revision : undefined });
}

/** Its data is null once the thread is gone. */
export const useThread = (id: string) =>
  useQuery({ ...read<ThreadDetail | null>("thread", { thread: id }), refetchInterval: 1000 });

export const useSession = () => useQuery({ ...read<Session>("session"), refetchInterval: 2000 });

const useKnownSession = () => useQuery({ ...read<Session>("session"), enabled: false }).data;

export const useCanWrite = (): boolean => useKnownSession()?.can_write ?? false;

export const useCanHold = (): boolean => useKnownSession()?.can_hold ?? false;

export const useInbox = (filter: object = {}) =>
  useQuery({
    ...read<ThreadPage<InboxRow>>("inbox", filter),
    refetchInterval: 2000,
    refetchIntervalInBackground: true,
    placeholderData: keepPreviousData,
  });

/** A call that changes something. Whether or not it gets through, the page then shows what holds now. */
export function useAction<T = Thread>(route: string, onSuccess?: (answer: T) => void) {
  return useMutation({
    mutationFn: (body: object) => call<T>(route, body),
    onSuccess,
    onSettled: () => {
      for (const live of ["thread", "threads", "inbox", "memories", "namespaces"])
        void queries.invalidateQueries({ queryKey: [live] });
    },
  });
}
