// The small parts that every screen uses.

import { CircleAlert, X, type LucideIcon } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { sentence } from "./text.js";

interface IconButtonProps {
  icon: LucideIcon;
  label: string;
  onClick: () => unknown;
  isPressed?: boolean;
  disabled?: boolean;
}

export function IconButton({
  icon: Icon,
  label,
  onClick,
  isPressed,
  disabled,
}: IconButtonProps): VNode {
  return (
    <button
      type="button"
      class="icon-button"
      title={label}
      aria-label={label}
      aria-pressed={isPressed}
      disabled={disabled}
      onClick={onClick}
    >
      <Icon />
    </button>
  );
}

/** Stands where there is nothing to show, and says why. */
export function Empty(props: {
  icon: LucideIcon;
  title: string;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class="empty">
      <props.icon />
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

export function Loading(): VNode {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}

/** A failure, with the buttons that lead on from it. */
export function Failure(props: { message: string; children?: ComponentChildren }): VNode {
  return (
    <div class="failure" role="alert">
      <CircleAlert />
      <p>{sentence(props.message)}</p>
      {props.children}
    </div>
  );
}

interface DialogProps {
  title: string;
  kind?: "wide" | "palette";
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, kind, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => queueMicrotask(() => opener instanceof HTMLElement && opener.focus());
  }, []);
  return (
    <dialog ref={dialog} class={kind} aria-label={title} onClose={onClose}>
      {kind !== "palette" && (
        <header>
          <h2>{title}</h2>
          <IconButton icon={X} label="Close" onClick={onClose} />
        </header>
      )}
      {children}
    </dialog>
  );
}

interface TabsProps<Name> {
  label: string;
  names: readonly Name[];
  selected: Name;
  onSelect: (name: Name) => void;
}

export function Tabs<Name extends string>({
  label,
  names,
  selected,
  onSelect,
}: TabsProps<Name>): VNode {
  return (
    <nav class="tabs" aria-label={label}>
      {names.map((name) => (
        <button
          key={name}
          type="button"
          aria-current={name === selected}
          onClick={() => onSelect(name)}
        >
          {name}
        </button>
      ))}
    </nav>
  );
}
