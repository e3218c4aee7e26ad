import type { ComponentChildren, VNode } from "preact";
import { Failure, Loading } from "./controls.js";
import type { Query } from "./hooks.js";

/** Draws a query's value, or that it is loading, or why it has failed. */
export function Shown<Value>({
  query,
  children,
}: {
  query: Query<Value>;
  children: (value: Value) => ComponentChildren;
}): VNode {
  if (query.problem) {
    return (
      <Failure message={query.problem.message}>
        <button type="button" onClick={query.reload}>
          Try again
        </button>
      </Failure>
    );
  }
  return query.value === undefined ? <Loading /> : <>{children(query.value)}</>;
}
