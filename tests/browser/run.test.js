import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, inBrowser, open, RUN } from "./harness.js";

const onRun = (visit) =>
  inBrowser(async (page) => {
    await open(page, `/runs/${RUN}`);
    await visit(page);
  });
const file = (page, name) => page.locator(".change", { has: page.getByText(name, { exact: true }) });

test("the curl command is copied as it is shown", () =>
  onRun(async (page) => {
    await page.getByRole("button", { name: "Copy as curl" }).click();
    await page.getByText("Copied").waitFor();
    const copied = await page.evaluate(() => navigator.clipboard.readText());
    assert.match(copied, /\$\(cursor-relay key\).*otter/s);
    assert.equal(copied, await page.locator("#curl").textContent());
  }));

test("a run with large images is a small page", () =>
  onRun(async (page) => {
    await page.getByText("user, with 3 images").waitFor();
    await page.getByText("What is this?", { exact: true }).waitFor();
    assert.match(await page.locator("#curl").textContent(), /\/request .*-d @-$/s);
    assert.ok((await page.content()).length < 20_000);
  }));

test("a pending command is shown whole", () =>
  inBrowser(async (page) => {
    for (const address of [`/runs/${RUN}`, "/", "/runs", "/conversations"]) {
      await open(page, address);
      const shown = await page.locator(".notice pre").innerText();
      assert.equal(shown, `echo \`date\` ${"x".repeat(290)}\n  rm -rf build‹CR›ls`, address);
    }
    await assertAccessible(page);
  }));

test("a pending plan is shown whole", () =>
  onRun(async (page) => {
    assert.equal(await page.locator(".notice pre").innerText(), "1. Read it\n2. Drop the table");
  }));

test("a long command is shown while it runs", () =>
  onRun(async (page) => {
    assert.equal(await page.locator("#progress pre").innerText(), `echo ${"x".repeat(290)}\nsleep 600`);
  }));

test("a failed check shows its output", () =>
  onRun(async (page) => {
    await page.locator("#concerns").getByText("1 of 1 checks failed").waitFor();
    assert.equal(await page.locator("#checks pre").innerText(), "expected 2");
    await assertAccessible(page);
  }));

test("a change that a diff cannot show is put in words", () =>
  onRun(async (page) => {
    await file(page, "script").getByText("mode changed from 644 to 755").waitFor();
    await file(page, "notes").getByText("Only the line endings changed, to CRLF").waitFor();
    assert.equal(await file(page, "notes").locator("ins").textContent(), "+line‹CR›\n");
  }));

test("the file outside the scope comes first among many", () =>
  onRun(async (page) => {
    await page.locator("#concerns").getByText("zzz").waitFor();
    assert.match(await page.locator(".change").first().innerText(), /zzz.*out of scope.*\+stray/s);
    assert.equal(await page.locator(".change").count(), 351);
  }));

test("an undo says what it did", () =>
  onRun(async (page) => {
    page.once("dialog", (dialog) => dialog.accept());
    await page.getByRole("button", { name: "Undo", exact: true }).click();
    await page.getByText("1 of 1 file reverted").waitFor();
    await page.getByRole("link", { name: "Back to the run" }).click();
    await page.locator("h1", { hasText: "undone" }).waitFor();
    assert.equal(await page.getByRole("button", { name: "Undo" }).count(), 0);
  }));
