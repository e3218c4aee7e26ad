// Chooses the project and the screen, from the address.

import {
  Inbox as InboxIcon,
  LogOut,
  MessagesSquare,
  ScrollText,
  Server,
  Users,
} from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { IconButton } from "../../ui/controls.js";
import { useTheme } from "../../ui/hooks.js";
import { Shown } from "../../ui/shown.js";
import { Agents } from "./agents.js";
import { Audit } from "./audit.js";
import { Conversation } from "./conversation.js";
import { Inbox } from "./inbox.js";
import { Members, NewProject } from "./members.js";
import { addressOf, type Place } from "./place.js";
import type { Agent, Me, Project, Task } from "./protocol.js";
import { follow, read, readAllAgain, readList, useQuery } from "./server.js";
import { NewThread, Threads } from "./threads.js";

const SCREENS = [
  ["threads", "Threads", MessagesSquare],
  ["inbox", "Inbox", InboxIcon],
  ["agents", "Agents", Server],
  ["members", "Members", Users],
  ["audit", "Audit", ScrollText],
] as const;
/** Where the address of a screen is kept during a sign-in. */
const RETURN_ADDRESS = "return address";
/** How often a hidden tab, which has no stream, reads the count for its title. */
const HIDDEN_INTERVAL_MS = 30_000;
const MAX_INBOX = 200;
const MAX_AGENTS = 2000;

export function App(): VNode {
  useTheme("system");
  const [projectId, screen = "threads", id] = useAddress();
  const account = useQuery(() => Promise.all([read<Me>("/me"), read<Project[]>("/projects")]), []);
  if (account.problem?.kind === "unauthenticated") return <SignedOut />;
  if (!account.value) {
    return (
      <main class="centered">
        <Shown query={account}>{() => null}</Shown>
      </main>
    );
  }
  const [me, projects] = account.value;
  const project = projects.find(({ id }) => id === projectId) ?? projects[0];
  if (!project) return <NoProject me={me} />;
  return <ProjectScreens key={project.id} {...{ me, project, projects, screen, id }} />;
}

function useAddress(): string[] {
  const [hash, setHash] = useState(() => {
    history.replaceState(null, "", location.hash || sessionStorage.getItem(RETURN_ADDRESS) || "/");
    sessionStorage.removeItem(RETURN_ADDRESS);
    return location.hash;
  });
  useLayoutEffect(() => {
    const update = (): void => setHash(location.hash);
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return hash
    .split("/")
    .slice(1)
    .filter((part) => /^[\w-]+$/.test(part));
}

async function signOut(): Promise<void> {
  await fetch("/sign-out", { method: "POST" });
  sessionStorage.clear();
  readAllAgain();
}

function SignedOut(): VNode {
  return (
    <main class="centered">
      <div class="card">
        <header>
          <h1>Colossus cloud</h1>
          <p class="muted">Start, follow and approve the work of agents on your own machines.</p>
        </header>
        <a
          class="button primary"
          href="/sign-in"
          onClick={() => sessionStorage.setItem(RETURN_ADDRESS, location.hash)}
        >
          Sign in
        </a>
      </div>
    </main>
  );
}

function NoProject({ me }: { me: Me }): VNode {
  return (
    <main class="centered">
      <div class="card">
        <header>
          <h1>You are in no project yet</h1>
          <p class="muted">Give an administrator this subject, so that they can add you.</p>
        </header>
        <code class="secret">{me.subject}</code>
        {me.may_create_projects && <NewProject />}
        <div class="buttons">
          <button type="button" onClick={signOut}>
            Sign out
          </button>
          <button type="button" class="primary" onClick={readAllAgain}>
            Check again
          </button>
        </div>
      </div>
    </main>
  );
}

function ProjectScreens(props: {
  me: Me;
  project: Project;
  projects: Project[];
  screen: string;
  id: string | undefined;
}): VNode {
  const { me, project, projects, screen, id } = props;
  const api = `/projects/${project.id}`;
  const isConnected = useChanges(api);
  const agents = useQuery(() => readList<Agent>(`${api}/agents`, MAX_AGENTS, "id"), []);
  const asking = useQuery(
    () => readList<Task>(`${api}/tasks`, MAX_INBOX, "id", { needs_answer: true }),
    [],
  );
  const count = asking.value?.length ?? 0;
  useEffect(() => void (document.title = `${count ? `(${count}) ` : ""}Colossus cloud`), [count]);
  useEffect(() => {
    const timer = setInterval(() => document.hidden && asking.reload(), HIDDEN_INTERVAL_MS);
    return () => clearInterval(timer);
  }, []);
  const place: Place = { me, project, api, agents: agents.value ?? [] };

  function chosenScreen(): VNode {
    if (screen === "inbox") return <Inbox place={place} asking={asking} />;
    if (screen === "agents") return <Agents place={place} />;
    if (screen === "members") return <Members place={place} />;
    if (screen === "audit") return <Audit place={place} />;
    if (id === "new") return <NewThread place={place} />;
    return id ? <Conversation key={id} place={place} id={id} /> : <Threads place={place} />;
  }
  return (
    <div class={id ? "screen inside" : "screen"}>
      <aside class="account" aria-label="Account">
        <select
          aria-label="Project"
          value={project.id}
          onChange={(event) => (location.hash = `#/${event.currentTarget.value}`)}
        >
          {projects.map(({ id, name }) => (
            <option key={id} value={id}>
              {name}
            </option>
          ))}
        </select>
        <div class="row">
          <span class="name muted">{me.name}</span>
          <IconButton icon={LogOut} label="Sign out" onClick={signOut} />
        </div>
      </aside>
      <nav aria-label="Screens">
        {SCREENS.map(([name, label, Icon]) => (
          <a key={name} href={addressOf(place, name)} aria-current={name === screen && "page"}>
            <Icon />
            {label}
            {name === "inbox" && count > 0 && <span class="badge urgent">{count}</span>}
          </a>
        ))}
      </nav>
      <main>
        {!isConnected && (
          <p class="offline" role="status">
            Connecting to the server again. Runs go on meanwhile.
          </p>
        )}
        <Shown query={agents}>{chosenScreen}</Shown>
      </main>
    </div>
  );
}

/** Has everything read again at each change in a project. Returns whether its stream is open. */
function useChanges(api: string): boolean {
  const [isConnected, setIsConnected] = useState(true);
  useEffect(() => {
    const hear = (isConnected: boolean) => () => {
      setIsConnected(isConnected);
      readAllAgain();
    };
    return follow(`${api}/changes`, { changed: hear(true), error: hear(false) });
  }, [api]);
  return isConnected;
}
