// A unified diff, with the numbers of its lines.

import type { VNode } from "preact";
import { withInvisiblesShown } from "./text.js";

interface Line {
  kind: "added" | "removed" | "same" | "heading";
  text: string;
  number?: number;
}

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

export function isDiff(text: string): boolean {
  return /^(--- |diff )/.test(text) && /^@@ -/m.test(text);
}

/** A hunk's header says how many lines it has, so a line such as `--- x` within it is no heading. */
function linesOf(diff: string): Line[] {
  const old = { next: 0, left: 0 };
  const now = { next: 0, left: 0 };
  const take = (side: typeof old): number => ((side.left -= 1), side.next++);
  return diff
    .replace(/\n$/, "")
    .split("\n")
    .map((text): Line => {
      if (old.left > 0 || now.left > 0) {
        if (text.startsWith("+")) return { kind: "added", text, number: take(now) };
        if (text.startsWith("-")) return { kind: "removed", text, number: take(old) };
        if (text.startsWith(" ")) return (take(old), { kind: "same", text, number: take(now) });
      }
      const hunk = HUNK.exec(text);
      if (hunk) {
        Object.assign(old, { next: Number(hunk[1]), left: Number(hunk[2] ?? 1) });
        Object.assign(now, { next: Number(hunk[3]), left: Number(hunk[4] ?? 1) });
      }
      return { kind: "heading", text };
    });
}

export function Diff({ text }: { text: string }): VNode {
  return (
    <div class="code diff" role="group" aria-label="Diff" tabIndex={0}>
      {linesOf(text).map((line, index) => (
        <div key={index} class={line.kind} data-number={line.number}>
          <span>{withInvisiblesShown(line.text)}</span>
        </div>
      ))}
    </div>
  );
}
