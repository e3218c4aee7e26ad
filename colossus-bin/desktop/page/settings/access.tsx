// What an agent may reach.

import { X } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { IconButton } from "../../../ui/controls.js";
import type { Access } from "../protocol.js";
import type { ChoicesProps } from "./settings.js";

export const LEVELS: [Access, string, string][] = [
  ["read_only", "Read only", "It cannot change the folder."],
  ["development", "Development", "It asks before each change, and works in a sandbox."],
  ["unattended", "Unattended", "It does not ask, and works in a sandbox."],
  ["unsandboxed", "No sandbox", "It asks, and can reach all that you can."],
];

export function AccessLevels({
  access,
  onChange,
}: {
  access: Access;
  onChange: (access: Access) => unknown;
}): VNode {
  return (
    <div class="levels" role="radiogroup" aria-label="Level of access">
      {LEVELS.map(([level, name, meaning]) => (
        <label key={level}>
          <input
            type="radio"
            name="access"
            checked={level === access}
            onChange={() => onChange(level)}
          />
          <b>{name}</b>
          <span class="muted">{meaning}</span>
        </label>
      ))}
    </div>
  );
}

export function AccessSettings({ choices, onChange }: ChoicesProps): VNode {
  return (
    <>
      <section>
        <h3>Level</h3>
        <AccessLevels access={choices.access} onChange={(access) => onChange({ access })} />
      </section>
      <TextList
        title="Hidden files"
        example=".env"
        meaning="Neither the agent nor the side pane can see these."
        items={choices.hidden}
        onChange={(hidden) => onChange({ hidden })}
      />
      <TextList
        title="Network"
        example="https://registry.npmjs.org"
        meaning="Tools and commands can reach only these origins."
        items={choices.network}
        onChange={(network) => onChange({ network })}
      />
    </>
  );
}

interface ListProps {
  title: string;
  meaning: string;
  example: string;
  items: string[];
  onChange: (items: string[]) => Promise<boolean>;
}

function TextList({ title, meaning, example, items, onChange }: ListProps): VNode {
  const [text, setText] = useState("");
  async function add(event: Event): Promise<void> {
    event.preventDefault();
    if (await onChange([...new Set([...items, text.trim()])])) setText("");
  }
  return (
    <section>
      <h3>{title}</h3>
      <p class="muted">{meaning}</p>
      {items.length > 0 && (
        <div>
          {items.map((item) => (
            <span key={item} class="chip">
              <code>{item}</code>
              <IconButton
                icon={X}
                label={`Remove ${item}`}
                onClick={() => onChange(items.filter((other) => other !== item))}
              />
            </span>
          ))}
        </div>
      )}
      <form class="row" onSubmit={add}>
        <input
          aria-label={title}
          placeholder={example}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
        <button disabled={!text.trim()}>Add</button>
      </form>
    </section>
  );
}
