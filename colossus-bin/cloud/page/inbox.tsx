// The approvals and questions of all of a project's machines.

import { CircleCheck } from "lucide-preact";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ARMING_MS } from "../../ui/approval-card.js";
import { Empty } from "../../ui/controls.js";
import type { Query } from "../../ui/hooks.js";
import { Shown } from "../../ui/shown.js";
import { Asks, Commands } from "./asks.js";
import { Bar, Presence } from "./parts.js";
import { addressOf, agentOf, describeAgent, type Place } from "./place.js";
import type { Task } from "./protocol.js";

export function Inbox({ place, asking }: { place: Place; asking: Query<Task[]> }): VNode {
  function draw(tasks: Task[]): VNode {
    if (tasks.length === 0) {
      return (
        <Empty icon={CircleCheck} title="Nothing waits for an answer">
          <p>Approvals and questions from every machine appear here.</p>
        </Empty>
      );
    }
    return (
      <div class="page">
        <Items place={place} tasks={tasks.toReversed()} />
      </div>
    );
  }
  return (
    <>
      <Bar title="Inbox" />
      <Shown query={asking}>{draw}</Shown>
    </>
  );
}

/** No button works just after the list has changed. A click may have been meant for what was there. */
function Items({ place, tasks }: { place: Place; tasks: Task[] }): VNode {
  const list = useRef<HTMLDivElement>(null);
  const [isSettled, setIsSettled] = useState(true);
  useLayoutEffect(() => {
    let timer: number | undefined;
    const observer = new ResizeObserver(() => {
      setIsSettled(false);
      clearTimeout(timer);
      timer = setTimeout(() => setIsSettled(true), ARMING_MS);
    });
    if (list.current) observer.observe(list.current);
    return () => (observer.disconnect(), clearTimeout(timer));
  }, []);
  return (
    <div ref={list} class={isSettled ? "column sections" : "column sections moving"}>
      {tasks.map((task, index) => (
        // An approval that takes another's place is drawn anew, even if the list keeps its height.
        <Item key={task.question ? task.id : `${task.id} ${index}`} place={place} task={task} />
      ))}
    </div>
  );
}

function Item({ place, task }: { place: Place; task: Task }): VNode {
  const agent = agentOf(place, task.agent_id);
  return (
    <article>
      <div class="row">
        <span class="lines">
          <a href={addressOf(place, "threads", task.thread_id)}>{task.prompt.slice(0, 200)}</a>
          <small>
            {describeAgent(agent)} · {task.author}
          </small>
        </span>
        {agent && <Presence agent={agent} />}
      </div>
      <Commands task={task} />
      <Asks place={place} task={task} />
    </article>
  );
}
