// Reads from the host.

import { useEffect, useRef, useState } from "preact/hooks";
import { useReading, type Query } from "../../ui/hooks.js";
import { onUpdate } from "./host.js";
import type { Update } from "./protocol.js";

/** Reads a value whenever `inputs` change, and again after each update that outdates it. */
export function useQuery<Value>(
  read: () => Promise<Value>,
  inputs: unknown[],
  isOutdatedBy: (update: Update) => boolean = () => false,
): Query<Value> {
  const outdates = useRef(isOutdatedBy);
  outdates.current = isOutdatedBy;
  return useReading(read, inputs, (reload) =>
    onUpdate((update) => (update.type === "everything" || outdates.current(update)) && reload()),
  );
}

export const isThreadUpdate = (update: Update): boolean => update.type === "thread";

/** Gives a value once it has stayed the same for a moment. */
export function useSettled<Value>(value: Value): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
