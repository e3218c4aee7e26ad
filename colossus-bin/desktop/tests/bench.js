// Compares the opening of a long thread with a short one's, and Changes with `git status`.
// It also counts the processor time of an idle Desktop. Usage: node desktop/tests/bench.js

import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { World } from "./support.js";

const ROUNDS = 15;

/** Times two jobs in turn, and prints their medians. */
async function compare(jobs) {
  const times = Object.entries(jobs).map(([name, job]) => ({ name, job, taken: [] }));
  for (let round = 0; round < ROUNDS; round += 1) {
    for (const { job, taken } of times) taken.push(await job());
  }
  const medians = times.map(({ taken }) => taken.sort((a, b) => a - b)[ROUNDS >> 1]);
  const figures = times.map(({ name }, index) => `${name}: ${medians[index].toFixed(1)} ms`);
  console.log(`${figures.join("; ")}; ratio ${(medians[0] / medians[1]).toFixed(2)}`);
}

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

test("benchmark", async (t) => {
  const world = await World.ready(t, [], (world) => {
    for (let file = 0; file < 50_000; file += 1)
      world.write(`shop/d${file % 500}/f${file}.txt`, `${file}`);
    world.git("shop", "init");
    world.git("shop", "add", ".");
    world.git("shop", "-c", "gc.auto=0", "commit", "-m", "All");
    world.write("shop/README.md", "changed");
  });
  for (const count of [10, 10_000]) {
    const message = (_, index) => ({
      role: index % 2 ? "assistant" : "user",
      content: `${index + 1} of ${count}. ${"word ".repeat(40)}`,
    });
    const request = {
      title: `${count} messages`,
      messages: Array.from({ length: count }, message),
    };
    const { problem } = await world.act("call", { operation: "sessions.new", request });
    if (problem) throw new Error(problem.message);
  }
  await world.page.reload();
  await world.sees("10000 messages");

  // From the click until the last message is in the page.
  const open = (count) =>
    world.page.evaluate(
      (count) =>
        new Promise((resolve) => {
          const began = performance.now();
          const observer = new MutationObserver(() => {
            if (!document.querySelector(".thread")?.textContent.includes(`${count} of ${count}.`))
              return;
            observer.disconnect();
            resolve(performance.now() - began);
          });
          observer.observe(document.body, { childList: true, subtree: true });
          [...document.querySelectorAll(".threads .name")]
            .find((name) => name.textContent === `${count} messages`)
            .click();
        }),
      count,
    );
  await compare({ "10,000 messages": () => open(10_000), "10 messages": () => open(10) });
  await compare({
    Changes: () => timed(() => world.act("browse", { query: { kind: "changes" } })),
    "git status": () => timed(() => world.git("shop", "status")),
  });

  const ticksOf = (pid) => {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
    return Number(fields[11]) + Number(fields[12]);
  };
  const devtools = await world.page.context().newCDPSession(world.page);
  await devtools.send("Performance.enable");
  const used = async () => {
    const { metrics } = await devtools.send("Performance.getMetrics");
    const page = metrics.find(({ name }) => name === "TaskDuration").value * 1000;
    return {
      host: ticksOf(world.child.pid) * 10,
      sidecar: ticksOf(world.sidecars()[0]) * 10,
      page,
    };
  };
  await sleep(3000);
  const before = await used();
  await sleep(10_000);
  const after = Object.entries(await used()).map(
    ([name, ms]) => `${name} ${(ms - before[name]).toFixed(0)} ms`,
  );
  console.log(`Idle for 10 s: ${after.join(", ")}`);
});
