// Reads from the host, and reports what fails.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { onUpdate, type Problem } from "./host.js";
import type { Update } from "./protocol.js";

export interface Query<Value> {
  value?: Value | undefined;
  problem?: Problem | undefined;
  reload: () => void;
}

/**
 * Reads a value whenever `inputs` change, and again after each update that outdates it. Only the
 * latest reply counts, and the value of other inputs is never shown.
 */
export function useQuery<Value>(
  read: () => Promise<Value>,
  inputs: unknown[],
  isOutdatedBy: (update: Update) => boolean = () => false,
): Query<Value> {
  const key = JSON.stringify(inputs);
  const [result, setResult] = useState<{ key: string; value?: Value; problem?: Problem }>();
  const latest = useRef({ number: 0, read, isOutdatedBy, key });
  Object.assign(latest.current, { read, isOutdatedBy, key });

  function reload(): void {
    const number = ++latest.current.number;
    const { key } = latest.current;
    latest.current.read().then(
      (value) => number === latest.current.number && setResult({ key, value }),
      (problem: Problem) => number === latest.current.number && setResult({ key, problem }),
    );
  }
  useLayoutEffect(() => {
    reload();
    return onUpdate((update) => {
      if (update.type === "everything" || latest.current.isOutdatedBy(update)) reload();
    });
  }, [key]);
  return { ...(result?.key === key && result), reload };
}

export const isThreadUpdate = (update: Update): boolean => update.type === "thread";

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

/** Gives a value once it has stayed the same for a moment. */
export function useSettled<Value>(value: Value): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
