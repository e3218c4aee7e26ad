// Keeps what is typed through a reload and a new sign-in, and sends it at most once.

import { useState } from "preact/hooks";
import type { Problem } from "../../ui/hooks.js";
import type { Place } from "./place.js";
import type { Queued } from "./protocol.js";
import { change } from "./server.js";

/** After one of these, an earlier try may still have been queued. */
const UNSETTLED_KINDS = ["unavailable", "rate_limited", "unauthenticated"];

interface Sending {
  request: object;
  key: string;
}

export interface Draft {
  text: string;
  setText: (text: string) => void;
  /** Queues the command that has the text. If an earlier try has no outcome, it repeats that one. */
  send: (operation: string, fields: object) => Promise<Queued>;
}

export function useDraft({ api }: Place, name: string): Draft {
  const [text, setShown] = useState(() => sessionStorage.getItem(name) ?? "");
  const sendingName = `${name} sending`;
  function setText(text: string): void {
    setShown(text);
    sessionStorage.setItem(name, text);
    sessionStorage.removeItem(sendingName);
  }
  async function send(operation: string, fields: object): Promise<Queued> {
    const earlier = JSON.parse(sessionStorage.getItem(sendingName) ?? "null") as Sending | null;
    const { request, key } = earlier ?? {
      request: { operation, ...fields },
      key: crypto.randomUUID(),
    };
    sessionStorage.setItem(sendingName, JSON.stringify({ request, key }));
    // After a success, the composer empties the text, which also forgets this try.
    return change<Queued>("POST", `${api}/commands`, request, key).catch((problem: Problem) => {
      if (!UNSETTLED_KINDS.includes(problem.kind)) sessionStorage.removeItem(sendingName);
      throw problem;
    });
  }
  return { text, setText, send };
}
