import assert from "node:assert/strict";
import { test } from "node:test";

import { api, ask, inBrowser, open, PAGES, runs } from "./harness.js";

async function assertOneBannerEverywhere(page, words) {
  for (const address of PAGES) {
    await open(page, address);
    await page.locator("#banner").getByText(words).waitFor();
    assert.equal(await page.locator("#banner .notice").count(), 1, address);
  }
}

test("a saved default model is used", () =>
  inBrowser(async (page) => {
    await open(page, "/models");
    await page.getByLabel("Search").fill("compos");
    await page.getByLabel("Parameters of grok-4.6").waitFor({ state: "detached" });
    await page.getByLabel("Parameters of composer-2.5").selectOption("fast=true");
    await page.getByRole("button", { name: "Use for gateway" }).click();
    await page.locator(".tiles", { hasText: "composer-2.5" }).waitFor();

    await ask("hello");
    const [run] = await runs();
    assert.deepEqual([run.model, run.params], ["composer-2.5", [{ id: "fast", value: "true" }]]);
  }));

test("the row of a delegated default shows its saved parameters", () =>
  inBrowser(async (page) => {
    await open(page, "/models");
    const choice = page.getByLabel("Parameters of grok-4.6");
    const label = "fast=true, effort=low";
    await choice.selectOption({ label });
    await page.getByRole("button", { name: "Use for delegation: grok-4.6" }).click();
    await page.locator("li .saved", { hasText: "delegated work effort=low, fast=true" }).waitFor();
    assert.equal(await choice.locator("option:checked").textContent(), label);
    const [shown, needed] = await choice.evaluate((select) => {
      const width = select.offsetWidth;
      select.style.cssText = "width: max-content; max-width: none; flex: none";
      return [width, select.offsetWidth];
    });
    assert.ok(shown >= needed, "the parameters are cut off");
  }));

test("a wrong key is on every page", () => inBrowser((page) => assertOneBannerEverywhere(page, "wrong or revoked")));

test("a key that is revoked later is on every page", () =>
  inBrowser(async (page) => {
    await open(page, "/settings");
    assert.equal(await page.locator("#banner .notice").count(), 0);
    await ask("hello");
    await page.locator("#banner").getByText("wrong or revoked").waitFor();
    await assertOneBannerEverywhere(page, "wrong or revoked");
  }));

test("no page waits for a hanging cursor", () =>
  inBrowser(async (page) => {
    await assertOneBannerEverywhere(page, /has not answered yet|cannot be reached/);
    await open(page, "/playground");
    await page.getByText("no model to talk to yet").waitFor();
  }));

test("a used up budget is on every page until it is raised", () =>
  inBrowser(async (page) => {
    await ask("hello");
    const setBudget = async (typed) => {
      await open(page, "/settings");
      await page.getByLabel("Tokens a day").fill(typed);
      await page.getByRole("button", { name: "Set the budget" }).click();
      await page.getByText("Saved", { exact: true }).waitFor();
    };
    await setBudget("10");
    await assertOneBannerEverywhere(page, "budget is used up");
    await setBudget("2.5M");
    assert.equal(await page.locator("#banner .notice").count(), 0);
    assert.equal((await (await api("/api/usage")).json()).budget.daily_tokens, 2_500_000);
  }));

test("a form that is refused keeps what was typed", () =>
  inBrowser(async (page, errors) => {
    await open(page, "/settings");
    await page.getByLabel("Tokens a day").fill("plenty");
    await page.getByRole("button", { name: "Set the budget" }).click();
    await page.getByRole("alert").getByText("a number of tokens").waitFor();
    assert.equal(await page.getByLabel("Tokens a day").inputValue(), "plenty");
    assert.match(errors.splice(0).join(), /400/);
  }));

test("shortening retention says how many runs it deletes", () =>
  inBrowser(async (page) => {
    await open(page, "/settings");
    await page.getByLabel("Delete runs after").fill("2");
    const save = async () => {
      const asked = page.waitForEvent("dialog");
      void page.getByRole("button", { name: "Save" }).click();
      return asked;
    };
    const question = await save();
    assert.match(question.message(), /deletes 2 runs/);
    await question.dismiss();
    assert.equal((await runs()).length, 3);

    await (await save()).accept();
    await page.getByText("Saved", { exact: true }).waitFor();
    await open(page, "/runs");
    await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
  }));
