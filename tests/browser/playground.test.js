import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, inBrowser, open, runs, say } from "./harness.js";

const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Sends a message, and returns the body of its request. */
async function sent(page, message) {
  const request = page.waitForRequest("/api/playground/responses");
  await say(page, message);
  return (await request).postDataJSON();
}

test("an answer is streamed or whole", () =>
  inBrowser(async (page) => {
    await open(page, "/playground");
    await say(page, "first question");
    await page.locator(".answer strong", { hasText: "bold" }).waitFor();
    await page.getByText(/Done after .* tokens in/).waitFor();
    assert.equal(await page.getByText("Pondering", { exact: true }).isVisible(), false);
    await page.getByText("Raw events").click();
    await page.getByText("response.completed").waitFor();

    await page.getByLabel("Stream the answer").uncheck();
    await say(page, "recall");
    await page.locator(".answer", { hasText: "You asked the first question" }).waitFor();
    await assertAccessible(page);
  }));

test("the chat and its model survive back and reload", () =>
  inBrowser(async (page) => {
    await open(page, "/playground");
    await page.locator("#model").selectOption("composer-2.5");
    await page.locator("#variant").selectOption("fast=true");
    await say(page, "first question");
    await page.getByText("Done after").waitFor();
    await page.getByRole("link", { name: "Open the run" }).click();
    await page.getByRole("heading", { name: "Timeline" }).waitFor();
    await page.goBack();
    await page.locator(".answer strong").waitFor();
    await page.reload();
    await page.locator(".answer strong").waitFor();

    assert.equal(await page.locator("#model").inputValue(), "composer-2.5");
    await say(page, "recall");
    await page.locator(".answer", { hasText: "You asked the first question" }).waitFor();
    const [second, first] = await runs();
    assert.deepEqual([second.model, second.params], ["composer-2.5", [{ id: "fast", value: "true" }]]);
    assert.deepEqual([second.client, second.conversation], ["playground", first.conversation]);
  }));

test("a stopped turn is sent as far as it got", () =>
  inBrowser(async (page) => {
    await open(page, "/playground");
    await say(page, "hang");
    await page.locator(".answer", { hasText: "So far" }).waitFor();
    await button(page, "Stop").click();
    await page.getByText("Stopped after").waitFor();
    assert.equal(await page.getByLabel("Message").inputValue(), "");
    assert.deepEqual((await sent(page, "go on")).input.map(({ content }) => content), ["hang", "So far", "go on"]);
  }));

test("a failed turn is marked as left out", () =>
  inBrowser(async (page) => {
    await open(page, "/playground");
    await say(page, "break");
    await page.locator(".problem", { hasText: "with an error" }).waitFor();
    assert.ok(await page.getByText("left out", { exact: true }).isVisible());
    assert.equal(await page.getByLabel("Message").inputValue(), "");
    await assertAccessible(page);
    assert.deepEqual((await sent(page, "go on")).input, [{ role: "user", content: "go on" }]);
  }));

test("stop stays put and the view follows a long answer", () =>
  inBrowser(async (page) => {
    await open(page, "/playground");
    const place = await button(page, "Stop").boundingBox();
    await say(page, "ramble");
    const last = page.getByText("Paragraph 199", { exact: true });
    await last.waitFor();
    const [end, log] = [await last.boundingBox(), await page.getByRole("log").boundingBox()];
    assert.ok(end.y >= log.y && end.y < log.y + log.height, "the end of the answer is out of view");
    assert.deepEqual(await button(page, "Stop").boundingBox(), place);

    await page.mouse.dblclick(place.x + 10, place.y + 10, { delay: 100 });
    await page.getByText("Stopped after").waitFor();
    assert.ok(await last.isVisible());
  }));

test("escape stops an answer", () =>
  inBrowser(async (page) => {
    await open(page, "/playground");
    await say(page, "hang");
    await page.locator(".answer", { hasText: "So far" }).waitFor();
    await page.keyboard.press("Escape");
    await page.getByText("Stopped after").waitFor();
    await page.getByRole("link", { name: "Open the run" }).click();
    await page.locator("h1", { hasText: "cancelled" }).waitFor();
  }));
