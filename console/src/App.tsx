import { Brain, Eye, Inbox as InboxIcon, LogOut, MessagesSquare, Moon, Sun, WifiOff } from "lucide-react";
import { type ComponentType, useEffect, useLayoutEffect } from "react";
import { queries, signOut, token, useInbox, useSession } from "./api";
import { Compare } from "./compare/Compare";
import { Inbox } from "./inbox/Inbox";
import { link, type Parameters, useLocation } from "./location";
import { Memories } from "./memories/Memories";
import { SignIn } from "./SignIn";
import { ThreadView } from "./thread/ThreadView";
import { Threads } from "./threads/Threads";
import { Boundary, Empty, IconButton, Loading, Problem } from "./ui/parts";
import { useStored } from "./ui/stored";

/** Each view by its address, with the section that it belongs to. */
const VIEWS = new Map<string, [section: string, View: ComponentType<{ parameters: Parameters }>]>([
  ["threads", ["threads", Threads]],
  ["thread", ["threads", ThreadView]],
  ["compare", ["threads", Compare]],
  ["inbox", ["inbox", Inbox]],
  ["memories", ["memories", Memories]],
]);

const SECTIONS = [
  { view: "threads", title: "Threads", Icon: MessagesSquare, Badge: null },
  { view: "inbox", title: "Inbox", Icon: InboxIcon, Badge: OpenQuestions },
  { view: "memories", title: "Memories", Icon: Brain, Badge: null },
];

export function App() {
  const { view, parameters } = useLocation();
  const { data: session, error } = useSession();
  const [section, View] = VIEWS.get(view) ?? ["", Nowhere];
  const isAway = error?.reason === "unavailable";
  const isSignedOut = error?.reason === "signed_out";

  useEffect(() => {
    // Once the server is back, whatever failed meanwhile is loaded again.
    if (isAway) return () => void queries.invalidateQueries({ predicate: (query) => query.state.status === "error" });
  }, [isAway]);

  return (
    <div className="app">
      <header className="top">
        <a className="brand" href={link("threads")} aria-label="checkpointd">
          <img src="icon.svg" alt="" width={22} height={22} />
          <span className="wide-only">checkpointd</span>
        </a>
        {session && !isSignedOut && (
          <nav aria-label="Sections">
            {SECTIONS.map(({ view, title, Icon, Badge }) => (
              <a key={view} href={link(view)} aria-current={view === section ? "page" : undefined}>
                <Icon className="wide-only" /> {title} {Badge && <Badge />}
              </a>
            ))}
          </nav>
        )}
        <span className="grow" />
        {session && !isSignedOut && (
          <>
            {!session.can_write && (
              <span className="chip wide-only">
                <Eye /> Read only
              </span>
            )}
            <span className="server wide-only" data-away={isAway}>
              {token() ? `${session.caller} · ${session.tenant}` : session.address}
            </span>
            {token() && <IconButton label="Sign out" Icon={LogOut} onClick={signOut} />}
          </>
        )}
        <ThemeSwitch />
      </header>
      {isAway && (
        <div className="strip" role="alert">
          <WifiOff />
          <span>
            <b>The server does not answer.</b> This page reconnects by itself, and keeps what you have typed.
          </span>
        </div>
      )}
      {session?.needs_upgrade && session.can_write && (
        <div className="strip" role="status">
          <span>
            Undo, restore, tags, answers and memories need an upgraded store. Run <code>checkpointd upgrade</code> on
            the server.
          </span>
        </div>
      )}
      <main>
        {isSignedOut ? (
          <SignIn />
        ) : session ? (
          <Boundary key={view}>
            <View parameters={parameters} />
          </Boundary>
        ) : error ? (
          <Problem error={error} />
        ) : (
          <Loading />
        )}
      </main>
    </div>
  );
}

/** The count is in the tab's title too, for those who keep the console open behind other work. */
function OpenQuestions() {
  const { data } = useInbox();
  const count = data?.rows.flatMap((row) => row.questions).filter((one) => !one.is_answered).length;
  const text = count ? `${count}${data?.cursor ? "+" : ""}` : "";
  useEffect(() => {
    document.title = text ? `(${text}) checkpointd` : "checkpointd";
  }, [text]);
  return text && <span className="count">{text}</span>;
}

function ThemeSwitch() {
  const [chosen, choose] = useStored(localStorage, "theme", "");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = chosen;
  }, [chosen]);
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const other = isDark ? "light" : "dark";
  return <IconButton label={`Use the ${other} theme`} Icon={isDark ? Sun : Moon} onClick={() => choose(other)} />;
}

function Nowhere() {
  return (
    <Empty title="There is no such page">
      <a href={link("threads")}>Go to the threads</a>
    </Empty>
  );
}
