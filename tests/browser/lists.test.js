import assert from "node:assert/strict";
import { test } from "node:test";

import { api, ask, assertAccessible, inBrowser, nextUpdate, open, runs, statusOf } from "./harness.js";

const row = (page, words) => page.getByRole("row", { name: words });

/** Rests the pointer on the Cancel button of a row, and returns that point. */
async function aimAt(page, words) {
  const cancel = row(page, words).getByRole("button", { name: "Cancel" });
  await cancel.hover();
  const { x, y, width, height } = await cancel.boundingBox();
  return [x + width / 2, y + height / 2];
}

test("runs appear live and are filtered and cancelled in place", () =>
  inBrowser(async (page) => {
    await open(page, "/runs");
    await ask("hang on, otter");
    await row(page, "otter").waitFor();

    await page.getByLabel("Status").selectOption("completed");
    await row(page, "otter").waitFor({ state: "detached" });
    await page.getByLabel("Status").selectOption("");
    await page.getByLabel("Search").fill("otter");
    await page.waitForURL("/runs?q=otter");
    await page.reload();
    await row(page, "otter").getByRole("button", { name: "Cancel" }).click();
    await row(page, "otter").getByText("cancelled", { exact: true }).waitFor();

    await row(page, "otter").getByRole("link").click();
    page.once("dialog", (dialog) => dialog.accept());
    await page.getByRole("button", { name: "Delete" }).click();
    await page.getByText("No runs yet").waitFor();
  }));

test("a double click cancels one run", () =>
  inBrowser(async (page) => {
    const [other, aimed] = [await ask("hang, other"), await ask("hang, aimed")];
    await open(page, "/");
    await aimAt(page, "aimed");
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await row(page, "aimed").waitFor({ state: "detached" });
    }
    await nextUpdate(page);
    assert.deepEqual([await statusOf(aimed), await statusOf(other)], ["cancelled", "running"]);
  }));

test("a new row does not take the click of another", () =>
  inBrowser(async (page) => {
    const aimed = await ask("hang, aimed");
    await open(page, "/runs");
    const point = await aimAt(page, "aimed");
    const newcomer = await ask("hang, newcomer");
    await row(page, "newcomer").waitFor();
    await page.mouse.click(...point);
    await row(page, "aimed").getByText("cancelled", { exact: true }).waitFor();
    assert.deepEqual([await statusOf(aimed), await statusOf(newcomer)], ["cancelled", "running"]);
  }));

test("a row that slides under the pointer is not cancelled", () =>
  inBrowser(async (page) => {
    const [other, aimed] = [await ask("hang, other"), await ask("hang, aimed")];
    await open(page, "/runs?status=live");
    const point = await aimAt(page, "aimed");
    await api(`/api/runs/${aimed}/cancel`, {});
    await row(page, "aimed").waitFor({ state: "detached" });
    await page.mouse.click(...point);
    await page.getByText("nothing was cancelled").waitFor();
    assert.equal(await statusOf(other), "running");
  }));

test("updates go on while a filter or a word is selected", () =>
  inBrowser(async (page) => {
    const id = await ask("otter one");
    await open(page, "/runs?q=otter");
    await page.getByLabel("Search").selectText();
    await ask("otter two");
    await row(page, "otter two").waitFor();

    await open(page, "/logs");
    await row(page, id.slice(-8)).getByText("the answer begins").dblclick({ position: { x: 20, y: 12 } });
    const selected = await page.evaluate(() => getSelection().toString());
    await row(page, (await ask("three")).slice(-8)).first().waitFor();
    assert.notEqual(selected, "");
    assert.equal(await page.evaluate(() => getSelection().toString()), selected);
  }));

test("updates keep the focus and the place", () =>
  inBrowser(async (page) => {
    for (let number = 0; number < 25; number++) await ask(`question ${number}.`);
    for (const address of ["/runs", "/logs", "/conversations"]) {
      await open(page, address);
      const link = await page.locator("tbody tr").nth(20).getByRole("link").first().elementHandle();
      await link.focus();
      const before = await link.boundingBox();
      await ask("one more");
      await nextUpdate(page);
      assert.ok(await link.evaluate((element) => element === document.activeElement), address);
      assert.ok(Math.abs((await link.boundingBox()).y - before.y) < 2, address);
    }
  }));

test("back returns to the place in a list", () =>
  inBrowser(async (page) => {
    for (let number = 0; number < 25; number++) await ask(`question ${number}.`);
    await open(page, "/runs");
    const link = page.getByRole("link", { name: "question 0." });
    await link.scrollIntoViewIfNeeded();
    await page.waitForFunction(() => history.state?.scrollY > 0);
    const before = await link.boundingBox();
    await link.click();
    await page.getByRole("heading", { name: "Timeline" }).waitFor();
    await page.goBack();
    assert.deepEqual(await link.boundingBox(), before);
  }));

test("the short id that is shown finds its run", () =>
  inBrowser(async (page) => {
    await ask("wanted");
    await ask("other");
    await open(page, "/runs");
    const [wanted, other] = await Promise.all(["wanted", "other"].map((words) => row(page, words).locator("code").textContent()));
    for (const [address, label, typed] of [["/runs", "Search", wanted], ["/logs", "Run or job id", wanted.slice(1)]]) {
      await open(page, address);
      await page.getByLabel(label).fill(typed);
      await row(page, other).first().waitFor({ state: "detached" });
      assert.ok(await row(page, wanted).first().isVisible(), address);
    }
  }));

test("the count of failed runs leads to the same runs", () =>
  inBrowser(async (page) => {
    await open(page, "/");
    await page.getByText("and 1 since deleted").waitFor();
    await page.getByRole("link", { name: "2 failed" }).click();
    await row(page, "interrupted").waitFor();
    assert.equal(await page.locator("tbody tr").count(), 2);
  }));

test("a conversation is one row and one thread", () =>
  inBrowser(async (page) => {
    const first = await ask("first question");
    await ask("recall", { previous_response_id: first });
    assert.equal((await runs()).length, 2);
    await page.getByRole("link", { name: "Conversations" }).click();
    await row(page, "first question").waitFor();
    assert.equal(await page.locator("tbody tr").count(), 1);
    await page.getByRole("link", { name: "first question" }).click();
    await page.getByText("You asked the first question").waitFor();
    assert.deepEqual(await page.locator(".question").allTextContents(), ["first question", "recall"]);
    await assertAccessible(page);
  }));
