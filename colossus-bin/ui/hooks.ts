// Reads from a host or a server, reports what fails, and applies the theme.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** A refusal. Its kind is for programs, and its message for people. */
export class Problem extends Error {
  constructor(
    readonly kind: string,
    message: string,
  ) {
    super(message);
  }
}

export interface Query<Value> {
  value?: Value | undefined;
  problem?: Problem | undefined;
  reload: () => void;
}

/**
 * Reads a value whenever `inputs` change, and whenever the function given to `subscribe` is called.
 * No reply replaces a later one, and the value of other inputs is never shown.
 */
export function useReading<Value>(
  read: () => Promise<Value>,
  inputs: unknown[],
  subscribe: (reload: () => void) => () => void,
): Query<Value> {
  const key = JSON.stringify(inputs);
  const [result, setResult] = useState<{ key: string; value?: Value; problem?: Problem }>();
  const latest = useRef({ asked: 0, shown: 0, read, key }).current;
  Object.assign(latest, { read, key });

  function reload(): void {
    const number = ++latest.asked;
    const { key } = latest;
    const show = (outcome: { value?: Value; problem?: Problem }): void => {
      if (number < latest.shown) return;
      latest.shown = number;
      setResult({ key, ...outcome });
    };
    latest.read().then(
      (value) => show({ value }),
      (problem: Problem) => show({ problem }),
    );
  }
  useLayoutEffect(() => {
    reload();
    return subscribe(reload);
  }, [key]);
  return { ...(result?.key === key && result), reload };
}

export interface Attempt {
  /** Does something, and keeps the message of its failure. Declining a dialog is none. */
  run: (work: () => Promise<unknown>) => Promise<void>;
  isBusy: boolean;
  failure: string | undefined;
}

export function useAttempt(): Attempt {
  const [isBusy, setIsBusy] = useState(false);
  const [failure, setFailure] = useState<string>();
  async function run(work: () => Promise<unknown>): Promise<void> {
    setIsBusy(true);
    setFailure(undefined);
    await work().catch(
      (problem: Problem) => problem.kind !== "declined" && setFailure(problem.message),
    );
    setIsBusy(false);
  }
  return { run, isBusy, failure };
}

export type Theme = "system" | "light" | "dark";

export function useTheme(theme: Theme): void {
  useLayoutEffect(() => {
    const dark = matchMedia("(prefers-color-scheme: dark)");
    const apply = (): void => {
      const system = dark.matches ? "dark" : "light";
      document.documentElement.dataset["theme"] = theme === "system" ? system : theme;
    };
    apply();
    dark.addEventListener("change", apply);
    return () => dark.removeEventListener("change", apply);
  }, [theme]);
}

/** Writes a request as JSON. `slice` can leave half of a character, which Rust would refuse. */
export function requestText(request: object): string {
  return JSON.stringify(request, (_, value: unknown) =>
    typeof value === "string" ? value.replace(/\p{Cs}/gu, "\ufffd") : value,
  );
}
