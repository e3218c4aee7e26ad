// A tool's call, with its output.

import {
  Bot,
  ChevronRight,
  FilePen,
  FileText,
  Globe,
  Search,
  SquareTerminal,
  Wrench,
  type LucideIcon,
} from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ToolRow } from "./rows.js";
import { withInvisiblesShown } from "./text.js";
import type { CommandOutput, ToolStatus } from "./types.js";

const KINDS: [names: RegExp, verb: string, icon: LucideIcon][] = [
  [/^shell\./, "Run", SquareTerminal],
  [/^filesystem\.read$/, "Read", FileText],
  [/^filesystem\.(list|search|glob|grep)$/, "Search", Search],
  [/^(filesystem\.(write|replace|edit)|patch\.apply)$/, "Edit", FilePen],
  [/^(web\.|network\.)/, "Fetch", Globe],
  [/^agent\.delegate$/, "Delegate", Bot],
];
const SUBJECT_FIELDS = [
  "command",
  "argv",
  "path",
  "pattern",
  "query",
  "url",
  "task",
  "question",
  "tool",
];
const STATUS_WORDS: Partial<Record<ToolStatus, string>> = {
  failed: "Failed",
  denied: "Denied",
  invalid: "Invalid",
  not_started: "Not run",
  waiting: "Waiting",
  outcome_unknown: "Outcome unknown",
};

function fieldsOf(json: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(json)) as Record<string, unknown>;
  } catch {
    return {};
  }
}

function subjectOf(json: string): string {
  const fields = fieldsOf(json);
  const subject = SUBJECT_FIELDS.map((name) => fields[name]).find(Boolean) ?? "";
  return withInvisiblesShown(Array.isArray(subject) ? subject.join(" ") : String(subject));
}

/** Returns a result's text, and the words for how it ended unless that was well. */
function outcomeOf({ call, result, progress }: ToolRow): {
  output: string;
  fault: string | undefined;
} {
  if (!result) return { output: progress, fault: undefined };
  const command = fieldsOf(result.content) as Partial<CommandOutput>;
  if (call.name !== "shell.run" || command.stdout === undefined) {
    return { output: result.content, fault: STATUS_WORDS[result.status] };
  }
  const output = [command.stdout, command.stderr, ...(command.notes ?? [])]
    .filter(Boolean)
    .join("\n");
  const exit = command.exit_code ? `Exit code ${command.exit_code}` : undefined;
  return { output, fault: command.stopped?.replace("_", " ") ?? exit };
}

export function ToolCard({ row }: { row: ToolRow }): VNode {
  const [choice, setChoice] = useState<boolean>();
  const [, verb, Icon] = KINDS.find(([names]) => names.test(row.call.name)) ?? [
    null,
    row.call.name,
    Wrench,
  ];
  const { output, fault } = outcomeOf(row);
  const isOpen = choice ?? (!row.result && output !== "");
  return (
    <div class="tool-card">
      <button type="button" aria-expanded={isOpen} onClick={() => setChoice(!isOpen)}>
        <Icon />
        <b>{verb}</b>
        <code>{subjectOf(row.call.arguments)}</code>
        {fault && <span class="badge bad">{fault}</span>}
        {!row.result && <span class="spinner" role="img" aria-label="Under way" />}
        <ChevronRight class="chevron" />
      </button>
      {isOpen && (
        <div class="tool-output" role="group" aria-label="Output" tabIndex={0}>
          <div>
            {row.result && <pre class="muted">{`${row.call.name} ${row.call.arguments}`}</pre>}
            <pre>{output || "No output"}</pre>
          </div>
        </div>
      )}
    </div>
  );
}
