// Commands by their names, and by their shortcuts.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Dialog } from "../../ui/controls.js";

export interface Command {
  name: string;
  /** What is pressed with Ctrl, or with Command on a Mac. */
  key?: string;
  run: () => unknown;
}

const MODIFIER = navigator.platform.startsWith("Mac") ? "⌘" : "Ctrl+";

export function useShortcuts(commands: Command[]): void {
  useEffect(() => {
    function onKeyDown(event: KeyboardEvent): void {
      if (!(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]")) return;
      const pressed = (event.shiftKey ? "Shift+" : "") + event.key.toUpperCase();
      const command = commands.find(({ key }) => key === pressed);
      if (command) event.preventDefault();
      command?.run();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  });
}

export function Palette({
  commands,
  onClose,
}: {
  commands: Command[];
  onClose: () => void;
}): VNode {
  const [text, setText] = useState("");
  const [index, setIndex] = useState(0);
  const matches = commands.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
  const choose = (command?: Command): unknown => command && (onClose(), command.run());

  function onKeyDown(event: KeyboardEvent): void {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (event.isComposing || (step === undefined && event.key !== "Enter")) return;
    event.preventDefault();
    if (step === undefined) choose(matches[index]);
    else setIndex((index + step) % matches.length || 0);
  }

  return (
    <Dialog title="Commands" kind="palette" onClose={onClose}>
      <input
        role="combobox"
        aria-label="Command"
        aria-expanded
        aria-controls="commands"
        aria-activedescendant={matches[index] && `command-${index}`}
        placeholder="Type a command"
        value={text}
        onInput={(event) => (setText(event.currentTarget.value), setIndex(0))}
        onKeyDown={onKeyDown}
      />
      <div id="commands" role="listbox" aria-label="Commands">
        {matches.map((command, position) => (
          <div
            key={command.name}
            id={`command-${position}`}
            role="option"
            aria-selected={position === index}
            onClick={() => choose(command)}
          >
            {command.name}
            {command.key && <kbd>{MODIFIER + command.key}</kbd>}
          </div>
        ))}
      </div>
      {matches.length === 0 && <p class="dialog-body muted">No command has that name.</p>}
    </Dialog>
  );
}
