// What the tests of Desktop and of the cloud share: a browser, and a scripted model.
// With SCREENSHOTS=FOLDER, each screen that is checked is saved there in both themes.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

const WAIT_MS = Number(process.env.WAIT_MS ?? 60_000);

let browser;
after(async () => (await browser)?.close());

export async function until(probe) {
  for (const deadline = Date.now() + WAIT_MS; !(await probe()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `never: ${probe}`);
  }
}

export const say = (content) => ({ content });
export const use = (name, input) => ({
  tool_calls: [
    { index: 0, function: { name: name.replace(".", "_"), arguments: JSON.stringify(input) } },
  ],
});

/** A model on loopback that plays `turns`. A turn can be a promise. `tls` is its key and certificate. */
export async function startModel(t, turns, tls) {
  const model = { turns, requests: [] };
  const answer = async (request, response) => {
    model.authorization = request.headers.authorization;
    if (request.method === "GET") {
      return response.end(
        JSON.stringify({ data: [{ id: "scripted", context_length: 200_000 }, { id: "other" }] }),
      );
    }
    const id = `call_${model.requests.push(await json(request))}`;
    const delta = await turns.shift();
    if (!delta) return response.writeHead(402).end('{"error": {"message": "no turn is left"}}');
    for (const call of delta.tool_calls ?? []) call.id = id;
    const choices = [{ delta, finish_reason: delta.tool_calls ? "tool_calls" : "stop" }];
    const usage = { prompt_tokens: 1200, completion_tokens: 40 };
    response.setHeader("content-type", "text/event-stream");
    response.end(`data: ${JSON.stringify({ choices, usage })}\n\ndata: [DONE]\n\n`);
  };
  const server = tls ? createTlsServer(tls, answer) : createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(model, {
    url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}/v1`,
  });
}

/** Opens a page that shares no cookie or storage with any other. */
export async function newPage(viewport) {
  browser ??= chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await (await browser).newPage({ viewport });
  page.setDefaultTimeout(WAIT_MS);
  return page;
}

/** Checks the screen with axe, in both themes. */
export async function checkScreen(page, name) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    if (process.env.SCREENSHOTS) {
      await page.screenshot({
        path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`),
      });
    }
    const { violations } = await page.evaluate(() => globalThis.axe.run());
    const serious = violations.filter(
      ({ impact }) => impact === "serious" || impact === "critical",
    );
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${name}: ${id} in ${nodes[0].html}`),
      [],
    );
  }
}
