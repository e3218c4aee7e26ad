// What the service does for its customers and staff, on its own scripted model.

import assert from "node:assert/strict";
import { test } from "node:test";

import { AgUi, AiSdk } from "./support/clients.js";
import { Service, until } from "./support/service.js";

const REFUND = "Please refund order 1001";
const desk = (service, person = "eva") => service.call(person, "GET", "/desk");
const statusOf = async (service, ...request) => (await service.fetch(...request)).status;

for (const Client of [AiSdk, AgUi]) {
  test(`${Client.name}: staff change a refund while the customer talks on`, async (t) => {
    const service = await Service.start(t);
    const page = await Client.open(service);
    await page.say(REFUND);
    assert.equal(page.ending(), "waiting");
    const [id] = page.approvals();
    await page.say("Where are my orders?");
    assert.match(page.said(), /kettle/);

    await service.deploy();
    const { requests } = await desk(service);
    assert.deepEqual(requests, [{ id, customer: "ada", order: 1001, amount: 40 }]);
    const approval = ["eva", "POST", `/desk/refunds/${id}`, { approve: { amount: 15 } }];
    await service.call(...approval);
    await until(async () => /refunded 15 USD.*\./.test((await page.reload()).said()));

    assert.ok((await statusOf(service, ...approval)) >= 400);
    assert.deepEqual(service.payments(), [{ order: 1001, amount: 15 }]);
    const reloaded = await page.reload();
    assert.deepEqual(
      reloaded.calls().filter((call) => call.amount),
      [{ order: 1001, amount: 15 }],
    );
    assert.equal(reloaded.said().match(/refunded 15/g).length, 1);
    await reloaded.say("Where are my orders?");
    await reloaded.agreesWithHistory();
  });
}

test("only the shop's own staff can answer a refund", async (t) => {
  const service = await Service.start(t);
  const page = await AiSdk.open(service);
  await page.say(REFUND);
  const path = `/desk/refunds/${page.approvals()[0]}`;
  const approve = { approve: { amount: 40 } };

  await page.answer({ approved: true });
  assert.match(page.error(), /not allowed/);
  assert.equal(await statusOf(service, "ada", "POST", path, approve), 403);
  assert.equal(await statusOf(service, "gil", "POST", path, approve), 404);
  assert.equal(await statusOf(service, "nobody", "POST", path, approve), 401);
  assert.deepEqual((await desk(service, "gil")).requests, []);
  assert.equal((await desk(service)).requests.length, 1);
  assert.deepEqual(service.payments(), []);
});

test("a chat is its customer's alone, and help pages are their shop's", async (t) => {
  const service = await Service.start(t);
  const ada = await AiSdk.open(service);
  await ada.say("Can I return something?");
  assert.match(ada.said(), /30 days/);
  const cy = await AgUi.open(service, "cy");
  await cy.say("Can I return something?");
  assert.match(cy.said(), /14 days/);

  for (const other of ["ben", "cy"]) {
    for (const path of [`/ai-sdk/${ada.id}/messages`, `/ag-ui/${ada.id}/stream`]) {
      assert.equal(await statusOf(service, other, "GET", path), 404);
    }
  }
});

test("a card number is never stored, and a customer can be erased", async (t) => {
  const service = await Service.start(t);
  const ada = await AgUi.open(service);
  await ada.say("I am Lovelace, and my card is 4242 4242 4242 4242.");
  assert.equal(ada.agent.messages[0].content, "I am Lovelace, and my card is [card number].");
  const ben = await AiSdk.open(service, "ben");
  await ben.say("I am Babbage");
  assert.ok(service.stores("Lovelace"));
  assert.ok(!service.stores("4242 4242"));

  assert.equal(await statusOf(service, "gil", "DELETE", "/desk/customers/ada"), 404);
  await service.call("eva", "DELETE", "/desk/customers/ada");
  assert.deepEqual(await service.call("ada", "GET", "/chats"), []);
  await ben.agreesWithHistory();
  await service.deploy();
  assert.ok(!service.stores("Lovelace"));
  assert.ok(service.stores("Babbage"));
});

test("a shop's customers share its monthly budget", async (t) => {
  const service = await Service.start(t, { SERVICE_MONTHLY_TOKENS: "10" });
  const ada = await AiSdk.open(service);
  await ada.say("Hello");
  assert.equal(ada.ending(), "completed");
  const { used, customers } = await desk(service);
  assert.ok(used > 10);
  assert.deepEqual(customers, [
    { name: "ada", tokens: used },
    { name: "ben", tokens: 0 },
  ]);

  const ben = await AiSdk.open(service, "ben");
  await ben.say("Hello");
  assert.match(ben.error(), /usage limit/);
  const cy = await AiSdk.open(service, "cy");
  await cy.say("Hello");
  assert.equal(cy.ending(), "completed");
});
