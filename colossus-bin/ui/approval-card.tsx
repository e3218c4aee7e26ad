// What a run asks of a person. Neither card takes the focus.

import { MessageCircleQuestion, ShieldQuestion } from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Diff, isDiff } from "./diff.js";
import { withInvisiblesShown } from "./text.js";
import type { Answer, Approval } from "./types.js";

/** A click that was meant for what was there before must not answer. */
export const ARMING_MS = 400;

const QUESTIONS: Record<string, string> = {
  "filesystem.write": "Make this edit?",
  "patch.apply": "Make this edit?",
  "shell.run": "Run this command?",
  "network.http": "Make this request?",
  "mcp.call": "Call this MCP tool?",
};

function useIsArmed(): boolean {
  const [isArmed, setIsArmed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setIsArmed(true), ARMING_MS);
    return () => clearTimeout(timer);
  }, []);
  return isArmed;
}

export function ApprovalCard({
  approval,
  obstacle,
  onAnswer,
}: {
  approval: Approval;
  /** Why this person cannot answer, if they cannot. */
  obstacle?: string | undefined;
  onAnswer: (answer: Answer) => void;
}): VNode {
  const isArmed = useIsArmed();
  const { request, preview, proposed_rules: rules = [] } = approval;
  const title = QUESTIONS[request.action] ?? `Allow ${request.action}?`;
  const exact = preview ?? JSON.stringify(request.arguments, null, 2);
  const button = (answer: Answer, label: string, kind?: string): VNode => (
    <button type="button" class={kind} disabled={!isArmed} onClick={() => onAnswer(answer)}>
      {label}
    </button>
  );
  return (
    <section class="ask" aria-label="Approval">
      <header>
        <ShieldQuestion />
        <h2 aria-live="polite">{title}</h2>
        <span class="muted">{withInvisiblesShown(approval.reason)}</span>
      </header>
      {request.class === "mutation" && isDiff(exact) ? (
        <Diff text={exact} />
      ) : (
        <pre class="code" role="group" aria-label="Request" tabIndex={0}>
          {withInvisiblesShown(exact)}
        </pre>
      )}
      {obstacle ? (
        <p class="muted">{obstacle}</p>
      ) : (
        <footer>
          {button("deny", "Deny")}
          {rules.length > 0 &&
            button(
              "approve_always",
              `Always allow ${withInvisiblesShown(rules.map((words) => words.join(" ")).join(", "))}`,
            )}
          {button("approve_for_session", "Allow in this thread")}
          {button("approve", "Allow once", "primary")}
        </footer>
      )}
    </section>
  );
}

export function QuestionCard({
  question,
  obstacle,
  onAnswer,
}: {
  question: string;
  obstacle?: string | undefined;
  onAnswer: (answer: string | null) => void;
}): VNode {
  const isArmed = useIsArmed();
  const [text, setText] = useState("");
  return (
    <form
      class="ask"
      aria-label="Question"
      onSubmit={(event) => (event.preventDefault(), onAnswer(text))}
    >
      <header>
        <MessageCircleQuestion />
        <h2 aria-live="polite">{question}</h2>
      </header>
      {obstacle ? (
        <p class="muted">{obstacle}</p>
      ) : (
        <footer>
          <input
            aria-label="Your answer"
            value={text}
            onInput={(event) => setText(event.currentTarget.value)}
          />
          <button type="button" disabled={!isArmed} onClick={() => onAnswer(null)}>
            Skip
          </button>
          <button class="primary" disabled={!isArmed || !text.trim()}>
            Answer
          </button>
        </footer>
      )}
    </form>
  );
}
