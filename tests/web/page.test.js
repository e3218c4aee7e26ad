// The service's page in Chromium, on the service's own scripted model.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Service, until } from "./support/service.js";

const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
assert.ok(executablePath, "install chromium, or set CHROMIUM to its path");
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
after(() => browser.close());

const POLICY = /^.*You can return anything within 30 days.*within a week of getting the parcel\.$/s;

async function open(t, service, person) {
  const page = await browser.newPage({ viewport: { width: 900, height: 760 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(`${service.url}/?as=${person}`);
  return page;
}

async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.getByRole("button", { name: "Send" }).click();
}

const sees = (page, text) => page.getByText(text).first().waitFor();
const replies = (page) => page.locator(".assistant .text").allTextContents();
const hasCompleted = (page, count) =>
  page
    .locator(".completed")
    .nth(count - 1)
    .waitFor();

async function photograph(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`) });
}

test("a reload in mid-answer loses and repeats nothing", async (t) => {
  const page = await open(t, await Service.start(t), "ada");
  await say(page, "Can I return something?");
  await sees(page, "You can return");
  await page.reload();

  await page.locator(".running .text").waitFor();
  await hasCompleted(page, 1);
  const [answer, ...others] = await replies(page);
  assert.match(answer, POLICY);
  assert.equal(answer.match(/You can return/g).length, 1);
  assert.deepEqual(others, []);
  assert.deepEqual(await page.locator(".user").allTextContents(), ["Can I return something?"]);
});

test("staff approve a changed refund after a restart, and it is paid once", async (t) => {
  const service = await Service.start(t);
  const customer = await open(t, service, "ada");
  await say(customer, "Please refund order 1001");
  await sees(customer, "Refund of 40 USD for order 1001: waiting for staff");
  await sees(customer, "Hand over to billing: done");
  await say(customer, "Meanwhile, where are my orders?");
  await hasCompleted(customer, 1);
  await photograph(customer, "waiting");

  await service.stop("SIGKILL");
  await service.start();
  const staff = await open(t, service, "eva");
  await staff.getByLabel("Amount").fill("15");
  await photograph(staff, "desk");
  await staff.getByRole("button", { name: "Approve" }).click();

  await sees(customer, "Refund of 15 USD for order 1001: done");
  await hasCompleted(customer, 2);
  await sees(customer, "I have refunded 15 USD");
  await photograph(customer, "refunded");
  await sees(staff, "15 USD");
  assert.equal(await staff.locator("#inbox li").count(), 0);
  assert.deepEqual(service.payments(), [{ order: 1001, amount: 15 }]);
});

test("a deploy in mid-payment pays once, and the answer still comes", async (t) => {
  const service = await Service.start(t, { SERVICE_DRAIN_SECONDS: "0" });
  const customer = await open(t, service, "ada");
  await say(customer, "Please refund order 1001");
  const staff = await open(t, service, "eva");
  await staff.getByLabel("Amount").fill("15");
  await staff.getByRole("button", { name: "Approve" }).click();

  // The bank has paid, and has not confirmed it yet.
  await until(() => service.payments().length > 0);
  await service.deploy();

  await hasCompleted(customer, 1);
  await sees(customer, "Refund of 15 USD for order 1001: done");
  await sees(customer, "I have refunded 15 USD");
  assert.deepEqual(service.payments(), [{ order: 1001, amount: 15 }]);
});

test("a deploy in mid-answer leaves the rest to the next process", async (t) => {
  const service = await Service.start(t, { SERVICE_DRAIN_SECONDS: "0" });
  const page = await open(t, service, "ada");
  await say(page, "Can I return something?");
  await sees(page, "You can return");
  assert.equal(await service.stop("SIGTERM"), 0);
  await sees(page, "Interrupted");
  await service.start();

  await hasCompleted(page, 1);
  const answer = (await replies(page)).join(" ");
  assert.match(answer, POLICY);
  assert.equal(answer.match(/You can return/g).length, 1);
});

test("a customer confirms an address, and staff deny a refund; text stays text", async (t) => {
  const service = await Service.start(t);
  const customer = await open(t, service, "ada");
  await say(customer, "Send order 1002 to <b>1 Main Street</b>");
  await customer.getByRole("button", { name: "Confirm" }).click();
  await hasCompleted(customer, 1);
  await sees(customer, "Send order 1002 to <b>1 Main Street</b>: done");

  await say(customer, "Please refund order 1001");
  const staff = await open(t, service, "eva");
  await staff.getByLabel("Reason").fill("<i>Too late</i>");
  await staff.getByRole("button", { name: "Deny" }).click();
  await sees(customer, "denied (<i>Too late</i>)");
  await hasCompleted(customer, 2);
  await photograph(customer, "denied");
  assert.equal(await customer.locator("#messages :is(b, i)").count(), 0);
  assert.deepEqual(service.payments(), []);

  staff.on("dialog", (dialog) => dialog.accept());
  const erased = staff.waitForResponse((response) => response.request().method() === "DELETE");
  await staff.getByRole("listitem").filter({ hasText: "ada" }).getByRole("button").click();
  assert.ok((await erased).ok());
  await customer.reload();
  await customer.getByLabel("Message").waitFor();
  assert.equal(await customer.locator("#messages li").count(), 0);
});
