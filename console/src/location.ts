/** Every view has an address. It is in the fragment, so that no id reaches a proxy's log. */

import { useEffect, useMemo, useSyncExternalStore } from "react";

export type Parameters = Record<string, string | undefined>;

export function link(view: string, parameters: Parameters = {}): string {
  const query = new URLSearchParams(
    Object.entries(parameters).filter((entry): entry is [string, string] => !!entry[1]),
  );
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

function parse(hash: string): { view: string; parameters: Parameters } {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { view: view || "threads", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export function go(view: string, parameters: Parameters = {}): void {
  location.hash = link(view, parameters);
}

/** Changes the view's parameters in place, so that Back leaves the view and does not retrace each step. */
export function adjust(changes: Parameters): void {
  const { view, parameters } = parse(location.hash);
  history.replaceState(null, "", link(view, { ...parameters, ...changes }));
  dispatchEvent(new Event("hashchange"));
}

function subscribe(listener: () => void): () => void {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

export function useLocation() {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => parse(hash), [hash]);
}

/** Single keys that work anywhere but in a field or a dialog. */
export function useKeys(handlers: Record<string, () => void>): void {
  useEffect(() => {
    function listener(event: KeyboardEvent) {
      const isTyping = (event.target as Element).closest("input, textarea, select");
      if (isTyping || event.metaKey || event.ctrlKey || event.altKey || document.querySelector("dialog[open]")) return;
      if (!Object.hasOwn(handlers, event.key)) return;
      event.preventDefault();
      handlers[event.key]?.();
    }
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  });
}
