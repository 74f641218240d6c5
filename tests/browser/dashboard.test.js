// The words in each prompt choose what the mock of Cursor does; see `tests/relay/dashboard.rs`.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { api, assertAccessible, GATEWAY, inBrowser, runs } from "./harness.js";

const PAGES = ["/", "/runs", "/playground", "/models", "/agents", "/logs", "/setup", "/setup/codex", "/settings"];
const MARKUP = `<img src=x onerror="document.title='pwned'"><b id="injected">markup</b>`;

async function say(page, message) {
  await page.getByLabel("Message").fill(message);
  await page.keyboard.press("Enter");
}

test("empty pages are accessible", () =>
  inBrowser(async (page) => {
    for (const address of [...PAGES, "/sign-in"]) {
      await page.goto(address);
      await assertAccessible(page);
    }
  }));

test("a saved default model is used", () =>
  inBrowser(async (page) => {
    await page.goto("/models");
    await page.getByLabel("Search").fill("compos");
    await page.getByLabel("Parameters of grok-4.6").waitFor({ state: "detached" });
    await page.getByLabel("Parameters of composer-2.5").selectOption("fast=true");
    await page.getByRole("button", { name: "Use for gateway" }).click();
    await page.getByText("Run cursor-relay install codex again").waitFor();

    await api("/v1/responses", { input: "hello" });
    const [run] = await runs();
    assert.deepEqual([run.model, run.params], ["composer-2.5", [{ id: "fast", value: "true" }]]);
  }));

test("the Playground streams, remembers, stops and fails", () =>
  inBrowser(async (page) => {
    await page.goto("/playground");
    await say(page, "first question");
    await page.locator(".answer strong", { hasText: "bold" }).waitFor();
    await page.getByText(/Done after .* tokens in/).waitFor();
    assert.equal(await page.getByText("Pondering", { exact: true }).isVisible(), false);
    await page.getByText("Raw events").click();
    await page.getByText("response.completed").waitFor();

    await page.getByLabel("Stream the answer").uncheck();
    await say(page, "recall");
    await page.locator(".answer", { hasText: "You asked the first question" }).waitFor();
    await page.getByLabel("Stream the answer").check();
    await say(page, "hang");
    await page.locator(".answer", { hasText: "So far" }).waitFor();
    await page.getByRole("button", { name: "Stop" }).click();
    await page.getByText("Stopped after").waitFor();
    await say(page, "break");
    await page.locator(".problem", { hasText: "with an error" }).waitFor();
    await assertAccessible(page);

    await page.getByRole("link", { name: "Open the run" }).nth(2).click();
    await page.locator("h1", { hasText: "cancelled" }).waitFor();
  }));

test("runs appear live, and are filtered and cancelled in place", () =>
  inBrowser(async (page) => {
    await page.goto("/runs");
    const stream = await api("/v1/responses", { input: "hang on, otter", stream: true });
    const row = page.getByRole("row", { name: "otter" });
    await row.waitFor();

    await page.getByLabel("Status").selectOption("completed");
    await row.waitFor({ state: "detached" });
    await page.getByLabel("Status").selectOption("");
    await page.getByLabel("Search").fill("otter");
    await page.waitForURL("/runs?q=otter");
    await page.reload();
    await row.getByRole("button", { name: "Cancel" }).click();
    await row.getByText("cancelled", { exact: true }).waitFor();
    assert.equal(await page.locator("tbody tr").count(), 1);
    assert.match(await stream.text(), /response\.failed/);

    await row.getByRole("link").click();
    await page.getByRole("button", { name: "Copy as curl" }).click();
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /\$\(cursor-relay key\).*otter/s);
    page.once("dialog", (dialog) => dialog.accept());
    await page.getByRole("button", { name: "Delete" }).click();
    await page.waitForURL("/runs");
    assert.equal(await row.count(), 0);
  }));

test("markup stays text, and full pages are accessible in both themes and on a phone", async () => {
  const model = (await (await api("/v1/models")).json()).data.at(-1).id;
  await api("/v1/responses", { input: `markup ${MARKUP}`, instructions: MARKUP, model });
  await api("/v1/responses", { input: `break ${MARKUP}` });
  const runPages = (await runs()).slice(0, 2).map(({ id }) => `/runs/${id}`);
  const looks = [{ colorScheme: "light" }, { colorScheme: "dark", viewport: { width: 360, height: 740 }, timezoneId: "Asia/Kathmandu" }];
  for (const look of looks) {
    await inBrowser(async (page) => {
      for (const address of [...PAGES, ...runPages, `/runs?q=${encodeURIComponent(MARKUP)}`]) {
        await page.goto(address);
        if (address === "/playground") {
          await say(page, `markup ${MARKUP}`);
          await page.locator(".answer", { hasText: "injected" }).waitFor();
        }
        if (address === "/" && look.timezoneId) await page.getByText(/Asia\/Kat/).waitFor();
        assert.equal(await page.locator("#injected, main img, a[href^=javascript]").count(), 0, address);
        await assertAccessible(page);
      }
    }, look);
  }
});

test("a page on another local port can read and change nothing", async () => {
  const foreign = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body></body>"));
  await once(foreign.listen(0, "127.0.0.1"), "listening");
  const before = await runs();
  await inBrowser(async (own) => {
    const page = await own.context().newPage();
    await page.goto(`http://127.0.0.1:${foreign.address().port}`);
    const read = await page.evaluate(async ([gateway, id]) => {
      const post = (route, body) => fetch(gateway + route, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {});
      await post("/api/playground/responses", '{"input":"hello"}');
      await post(`/runs/${id}/delete`);
      await post("/settings", new URLSearchParams({ keep_all_text: "on" }));
      await post("/sign-out");
      const frame = Object.assign(document.createElement("iframe"), { src: `${gateway}/runs` });
      await new Promise((loaded) => document.body.append(Object.assign(frame, { onload: loaded })));
      return fetch(`${gateway}/api/runs`, { credentials: "include" }).then((response) => response.text(), () => "refused");
    }, [GATEWAY, before[0].id]);

    assert.equal(read, "refused");
    assert.ok(!page.frames().some((frame) => frame.url().startsWith(GATEWAY)));
    assert.deepEqual((await runs()).map(({ id }) => id), before.map(({ id }) => id));
    await own.goto("/settings");
    assert.equal(await own.getByLabel("Keep the text").isChecked(), false);
  }).finally(() => foreign.close().closeAllConnections());
});

test("signing out works", () =>
  inBrowser(async (page) => {
    await page.goto("/settings");
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Relay key").waitFor();
    await page.goto("/runs");
    await page.getByLabel("Relay key").waitFor();
  }));
