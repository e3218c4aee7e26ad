// Where a person types. What they have typed stays until it has been accepted.

import { ArrowUp, ListChecks, Paperclip, Square, X } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Failure, IconButton } from "./controls.js";

/** As much as a run takes, before it is encoded. */
const MAX_ATTACHED_BYTES = 15 << 20;

export interface Prompt {
  prompt: string;
  attachments: { name: string; base64: string }[];
  plan: boolean;
}

interface ComposerProps {
  label: string;
  text: string;
  onText: (text: string) => void;
  /** A prompt that was taken back. Its files and its choice of a plan return too. */
  restored?: Prompt | undefined;
  isRunning: boolean;
  /** It takes no files, and offers no plan. */
  isPlain?: boolean;
  /** Resolves once the prompt is accepted. During a run it steers, unless it is to be queued. */
  onSend: (prompt: Prompt, isQueued: boolean) => Promise<void>;
  onStop: () => void;
  /** Further controls. */
  children?: ComponentChildren;
}

function encoded(file: File): Promise<Prompt["attachments"][number]> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, base64: String(reader.result).replace(/^.*?,/, "") });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read; attach it again`));
    reader.readAsDataURL(file);
  });
}

function decoded({ name, base64 }: Prompt["attachments"][number]): File {
  return new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name);
}

export function Composer({
  label,
  text,
  onText,
  restored,
  isRunning,
  isPlain,
  onSend,
  onStop,
  children,
}: ComposerProps): VNode {
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const [files, setFiles] = useState<File[]>([]);
  const [plan, setPlan] = useState(false);
  const [isSending, setIsSending] = useState(false);
  const [failure, setFailure] = useState<string>();
  const canSend = text.trim() !== "" && !isSending;

  useEffect(() => {
    // On a phone, the keyboard would cover the thread.
    if (!matchMedia("(pointer: coarse)").matches) field.current?.focus();
    if (!restored) return;
    setFiles([...files, ...restored.attachments.map(decoded)]);
    setPlan(plan || restored.plan);
  }, [restored]);
  useLayoutEffect(() => {
    const style = field.current?.style;
    style?.setProperty("height", "auto");
    style?.setProperty("height", `${field.current?.scrollHeight}px`);
  }, [text]);

  async function send(isQueued: boolean): Promise<void> {
    if (!canSend) return;
    setIsSending(true);
    setFailure(undefined);
    try {
      if (files.reduce((bytes, file) => bytes + file.size, 0) > MAX_ATTACHED_BYTES) {
        throw new Error("the files are over 15 MiB together; attach fewer");
      }
      const attachments = await Promise.all(files.map(encoded));
      // A steering message is only text.
      await onSend({ prompt: text, attachments, plan }, isQueued || plan || files.length > 0);
      const typed = field.current?.value ?? text;
      onText(typed.startsWith(text) ? typed.slice(text.length) : typed);
      setFiles([]);
      setPlan(false);
    } catch (error) {
      setFailure((error as Error).message);
    }
    setIsSending(false);
  }

  function onKeyDown(event: KeyboardEvent): void {
    // An input method uses these keys too. Safari reports that only by the code.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Escape" && isRunning) onStop();
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      void send(event.altKey);
    }
  }

  function attach(event: Event, added: FileList | null | undefined): void {
    if (isPlain || !added?.length) return;
    event.preventDefault();
    setFiles([...files, ...Array.from(added)]);
    if (picker.current) picker.current.value = "";
  }

  return (
    <>
      {failure && <Failure message={failure} />}
      <div
        class="composer"
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => attach(event, event.dataTransfer?.files)}
      >
        {files.map((file, index) => (
          <span key={index} class="chip">
            {file.name}
            <IconButton
              icon={X}
              label={`Remove ${file.name}`}
              onClick={() => setFiles(files.filter((other) => other !== file))}
            />
          </span>
        ))}
        <textarea
          ref={field}
          rows={1}
          aria-label={label}
          placeholder={
            isRunning
              ? "Steer the run, or queue what comes next"
              : plan
                ? "Describe what to plan"
                : "Ask anything"
          }
          value={text}
          onInput={(event) => onText(event.currentTarget.value)}
          onKeyDown={onKeyDown}
          onPaste={(event) => attach(event, event.clipboardData?.files)}
        />
        <div class="composer-controls">
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={(event) => attach(event, event.currentTarget.files)}
          />
          {!isPlain && (
            <>
              <IconButton
                icon={Paperclip}
                label="Attach files"
                onClick={() => picker.current?.click()}
              />
              <IconButton
                icon={ListChecks}
                label="Plan first"
                isPressed={plan}
                onClick={() => setPlan(!plan)}
              />
            </>
          )}
          {children}
          <span class="spacer" />
          {isRunning && canSend && (
            <button type="button" class="quiet" title="Alt+Enter" onClick={() => send(true)}>
              Queue
            </button>
          )}
          {isRunning && (
            <button type="button" class="send stop" title="Esc" aria-label="Stop" onClick={onStop}>
              <Square />
            </button>
          )}
          <button
            type="button"
            class="send primary"
            aria-label={isRunning ? "Steer" : "Send"}
            disabled={!canSend}
            onClick={() => send(false)}
          >
            <ArrowUp />
          </button>
        </div>
      </div>
    </>
  );
}
