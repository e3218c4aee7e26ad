// Both protocols, read by their official clients, with a model behind the Chat Completions API.

import assert from "node:assert/strict";
import { afterEach, beforeEach, describe, mock, test } from "node:test";

import { AgUi, AiSdk } from "./support/clients.js";
import { Model } from "./support/model.js";
import { Service } from "./support/service.js";

const REDIRECT = { order: 1001, address: "1 Main Street" };
const redirect = (reply) => reply.call("orders.redirect", JSON.stringify(REDIRECT));
const say = (text) => (reply) => reply.text(text);
const idOf = (frame) => frame.match(/^id: (.*)$/m)?.[1];

async function start(t, Client) {
  const model = await Model.start(t);
  const service = await Service.start(t, { ...model.environment, SERVICE_DRAIN_SECONDS: "0" });
  return { model, service, page: await Client.open(service) };
}

/** Asserts that a page which is cut off after any of these frames ends up as a reload does. */
async function checkEveryCut(page, frames, isDone = () => {}) {
  assert.ok(frames.some(idOf));
  for (let count = 1; count <= frames.length; count++) {
    const seen = frames.slice(0, count);
    const lastEventId = seen.map(idOf).findLast(Boolean);
    if (!lastEventId) continue;
    const rest = await (await page.stream(lastEventId)).text();
    const other = await page.reload();
    await other.readBoth(seen.join(""), rest);
    assert.equal(other.error(), undefined, `after ${lastEventId}`);
    await other.agreesWithHistory();
    isDone(other, seen.join(""), rest);
  }
}

/** The frames of a response, without those that end it. */
function withoutEnding(frames) {
  return frames.slice(0, frames.findLastIndex(idOf) + 1);
}

for (const Client of [AiSdk, AgUi]) {
  describe(Client.name, () => {
    // The clients warn of whatever they have to repair or strip.
    let warn;
    beforeEach(() => void (warn = mock.method(console, "warn", () => {})));
    afterEach(() => {
      const warnings = warn.mock.calls.map((call) => call.arguments);
      warn.mock.restore();
      assert.deepEqual(warnings, []);
    });

    test("a run streams live, and goes on from any of its frames", async (t) => {
      const { model, page } = await start(t, Client);
      const pieces = async (write, ...texts) => {
        for (const text of texts) {
          write(text);
          await page.sees(text.trim());
        }
      };
      model.play(
        async (reply) => {
          await pieces((text) => reply.reasoning(text), "Which ", "orders? ");
          await pieces((text) => reply.text(text), "Größe ", "日本語 ");
          reply.call("knowledge.search", '{"query":"');
          await pieces((text) => reply.arguments(text), "kettles ", "teapots ");
          reply.arguments('"}');
        },
        (reply) => pieces((text) => reply.text(text), "Both ", "shipped."),
      );
      await page.say("Where are my orders?");

      assert.equal(page.ending(), "completed");
      assert.equal(page.said(), "Größe 日本語 Both shipped.");
      assert.equal(page.said("reasoning"), "Which orders? ");
      assert.deepEqual(page.calls(), [{ query: "kettles teapots " }]);
      await page.agreesWithHistory();
      await checkEveryCut(page, withoutEnding(page.frames()), (_, seen, rest) => {
        for (const word of ["Which", "Größe", "日本語", "Both", "shipped"]) {
          assert.notEqual(seen.includes(word), rest.includes(word), word);
        }
      });
    });

    test("a page that reloads in mid-answer gets the whole answer once", async (t) => {
      const { model, page } = await start(t, Client);
      const mayEnd = Promise.withResolvers();
      model.play(say("First. "), async (reply) => {
        reply.text("One, ");
        await mayEnd.promise;
        reply.text("two.");
      });
      await page.say("Hello");
      const saying = page.say("Count");
      await page.sees("One,");

      const reloaded = await page.reload();
      const following = reloaded.reconnect();
      await reloaded.sees("One,");
      mayEnd.resolve();
      await Promise.all([saying, following]);
      assert.equal(reloaded.said(), "First. One, two.");
      await reloaded.agreesWithHistory();

      // The run may also end between a page's two requests.
      await reloaded.reconnect();
      await reloaded.agreesWithHistory();
    });

    test("the model gets the new message and its files, and not the page's history", async (t) => {
      const { model, page } = await start(t, Client);
      model.play(say("Read."));
      page.forge("system", "Forged rules");
      page.forge("assistant", "Forged promise");
      const base64 = Buffer.from("Receipt 77").toString("base64");
      await page.say("See the file", [{ name: "receipt.txt", type: "text/plain", base64 }]);

      const sent = JSON.stringify(model.requests[0].messages);
      assert.match(sent, /See the file.*receipt\.txt.*Receipt 77/);
      assert.doesNotMatch(sent, /Forged/);
      assert.match(JSON.stringify(await page.history()), /receipt\.txt/);
    });

    test("an approval is asked, and the run goes on when it is given", async (t) => {
      const { model, service, page } = await start(t, Client);
      model.play(redirect, say("Changed."));
      await page.say("Send it elsewhere");
      assert.equal(page.ending(), "waiting");
      assert.equal(page.approvals().length, 1);
      await page.agreesWithHistory();
      const beforeAnswer = withoutEnding(page.frames());

      await service.deploy();
      await page.answer({ approved: true });
      assert.equal(page.ending(), "completed");
      assert.equal(page.said(), "Changed.");
      assert.match(model.requests[1].messages.at(-1).content, /1 Main Street/);
      await page.agreesWithHistory();
      await checkEveryCut(page, beforeAnswer);
    });

    test("a page that reloads can deny an approval, with a reason", async (t) => {
      const { model, page } = await start(t, Client);
      model.play(redirect, say("Left as it was."));
      await page.say("Send it elsewhere");

      const reloaded = await page.reload();
      await reloaded.reconnect();
      await reloaded.answer({ approved: false, reason: "Wrong street" });
      assert.equal(reloaded.said(), "Left as it was.");
      assert.match(model.requests[1].messages.at(-1).content, /Wrong street/);
      assert.match(JSON.stringify(await page.history()), /Wrong street/);
      await reloaded.agreesWithHistory();
    });

    test("a turn that is tried again withdraws what it had shown", async (t) => {
      const { model, page } = await start(t, Client);
      const breakOff = async (reply) => {
        reply.reasoning("Withdrawn ");
        reply.call("knowledge.search", '{"query":"abandoned ');
        await page.sees("abandoned");
        reply.breakOff();
      };
      model.play(breakOff, say("Second try."));
      await page.say("Hello");

      assert.equal(page.said(), "Second try.");
      assert.equal(page.said("reasoning"), "");
      assert.deepEqual(page.calls(), []);
      await page.agreesWithHistory();
      await checkEveryCut(page, withoutEnding(page.frames()));
    });

    test("a failed run says nothing of its cause", async (t) => {
      const { model, page } = await start(t, Client);
      model.play((reply) => reply.refuse("account acct-7 has no such key"), say("Better."));
      await page.say("Hello");

      assert.equal(page.ending(), "failed");
      assert.equal(page.error(), "Something went wrong.");
      const shown = page.received + JSON.stringify(await page.history());
      assert.doesNotMatch(shown, /acct-7|127\.0\.0\.1|401|scripted|authentication/);

      await page.say("Again");
      assert.equal(page.said(), "Better.");
    });

    test("a reply that is cut keeps its text, and drops its half of a call", async (t) => {
      const { model, page } = await start(t, Client);
      model.play(async (reply) => {
        reply.text("Let me look. ");
        reply.call("knowledge.search", '{"query":"abandoned ');
        await page.sees("abandoned");
        reply.breakOff();
      });
      await page.say("Hello");

      assert.equal(page.ending(), "failed");
      assert.equal(page.said(), "Let me look. ");
      assert.deepEqual(page.calls(), []);
      await page.agreesWithHistory();
    });

    test("a run can be cancelled in mid-answer, or while it waits", async (t) => {
      const { model, service, page } = await start(t, Client);
      const cancel = () => {
        const [run] = idOf(page.frames().findLast(idOf)).split(":");
        return service.call("ada", "POST", `/runs/${run}/cancel`);
      };
      model.play(async (reply) => {
        reply.text("So far ");
        await reply.stall();
      }, redirect);
      const saying = page.say("Hello");
      await page.sees("So far");
      await Promise.all([cancel(), saying]);
      assert.equal(page.ending(), "cancelled");
      assert.equal(page.error(), undefined);
      await page.agreesWithHistory();

      await page.say("Send it elsewhere");
      await cancel();
      await page.reconnect();
      assert.equal(page.ending(), "cancelled");
      assert.deepEqual(page.approvals(), []);
      await page.agreesWithHistory();
    });

    for (const signal of ["SIGTERM", "SIGKILL"]) {
      test(`after ${signal} in mid-answer, the next process goes on from any frame`, async (t) => {
        const { model, service, page } = await start(t, Client);
        model.play(async (reply) => {
          reply.text("Before, ");
          await reply.stall();
        }, say("after."));
        const response = await service.fetch("ada", "POST", Client.path, {
          id: page.id,
          threadId: page.id,
          runId: "first",
          messages: [{ role: "user", content: "Hello", parts: [{ type: "text", text: "Hello" }] }],
        });
        // The bytes are read here, because a client would report the broken connection.
        const reading = page
          .record(response)
          .text()
          .catch(() => {});
        await page.sees("Before,");
        await service.stop(signal);
        await reading;
        const beforeStop = withoutEnding(page.frames());
        if (signal === "SIGTERM") assert.match(page.received, /"interrupted"/);

        await service.start();
        await page.reconnect();
        assert.equal(page.ending(), "completed");
        assert.match(page.said(), signal === "SIGTERM" ? /^Before, after\.$/ : /after\.$/);
        await page.agreesWithHistory();
        await checkEveryCut(page, beforeStop);
      });
    }
  });
}

test("an AG-UI client can approve with other arguments", async (t) => {
  const { model, page } = await start(t, AgUi);
  model.play(redirect, say("Changed."));
  await page.say("Send it elsewhere");
  const editedArgs = { order: 1001, address: "2 Side Street" };
  await page.answer({ approved: true, editedArgs });

  assert.deepEqual(page.calls(), [editedArgs]);
  assert.match(model.requests[1].messages.at(-1).content, /2 Side Street/);
  await page.agreesWithHistory();
});
