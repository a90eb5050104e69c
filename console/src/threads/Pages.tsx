import { counted } from "../format";
import { link, type Parameters } from "../location";
import type { ThreadPage } from "../model";

export function Pages({ view, page, parameters }: { view: string; page: ThreadPage<unknown>; parameters: Parameters }) {
  return (
    <footer className="row pages">
      {page.damaged > 0 && (
        <span className="note" data-status="failed">
          {counted(page.damaged, "damaged thread")} left out. The server's log has the ids.
        </span>
      )}
      <span className="grow" />
      {parameters.after && (
        <a className="button" href={link(view, { ...parameters, after: "" })}>
          Newest
        </a>
      )}
      {page.cursor && (
        <a className="button" href={link(view, { ...parameters, after: page.cursor })}>
          Older
        </a>
      )}
    </footer>
  );
}
