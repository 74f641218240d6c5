// A signed-in Chromium for the tests in this folder. `tests/relay/dashboard/browser.rs` starts each of them with a
// gateway of its own, and says which words in a prompt make the mock of Cursor do what.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

/** `RUN` is the id of the run that was prepared for the test, if any. */
export const { GATEWAY, RELAY_KEY, RUN } = process.env;
export const PAGES = [
  ...["/", "/conversations", "/runs", "/refusals", "/playground", "/models", "/agents", "/logs"],
  ...["/setup", "/setup/codex", "/setup/claude", "/setup/clients", "/settings"],
];

/** An open stream would keep the tests' process alive. */
const streams = new AbortController();
after(() => streams.abort());

function findChromium() {
  const candidates = process.env.PATH.split(path.delimiter).flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)));
  return process.env.CHROMIUM ?? candidates.find(fs.existsSync) ?? assert.fail("install Chromium, or name it in CHROMIUM");
}

/** Runs `visit`, and fails if the console reported any error that it did not expect. */
export async function inBrowser(visit, options = {}) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-background-networking"] });
  try {
    const context = await browser.newContext({ baseURL: GATEWAY, permissions: ["clipboard-read", "clipboard-write"], ...options });
    context.setDefaultTimeout(40_000);
    const page = await context.newPage();
    const errors = [];
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(error.message));

    await page.goto("/");
    await page.getByLabel("Relay key").fill(RELAY_KEY);
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.getByRole("heading", { name: "Overview" }).waitFor();
    await visit(page, errors);
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}

/** Waits until the shell has been filled. */
export async function open(page, address) {
  await page.goto(address);
  await page.locator("h1").waitFor();
}

/** Returns once the page has taken in a live update that it asked for after this call. */
export async function nextUpdate(page) {
  const change = () => new Promise((resolve) => document.addEventListener("pagechange", resolve, { once: true }));
  await page.evaluate(change);
  await page.evaluate(change);
}

export async function assertFits(page) {
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(overflow <= 0, `${page.url()} is ${overflow}px too wide at ${page.viewportSize().width}px`);
}

export async function assertAccessible(page) {
  await page.locator("[data-load]").waitFor({ state: "detached" });
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.deepEqual(serious.map(({ id, nodes }) => `${page.url()}: ${id} at ${nodes[0].html}`), []);
  await assertFits(page);
}

export function api(route, body, signal) {
  const method = body ? "POST" : "GET";
  return fetch(GATEWAY + route, { method, headers: { authorization: `Bearer ${RELAY_KEY}` }, body: JSON.stringify(body), signal });
}

export async function runs() {
  return (await (await api("/api/runs")).json()).data;
}

/** Returns the run's id. With `hang` in the input, the run goes on until it is cancelled. */
export async function ask(input, fields = {}) {
  const response = await api("/v1/responses", { input, stream: input.includes("hang"), ...fields }, streams.signal);
  // A response that is collected as garbage would close its connection, and so cancel its run.
  void response.text().catch(() => {});
  return response.headers.get("x-request-id");
}

export async function statusOf(id) {
  return (await (await api(`/api/runs/${id}`)).json()).status;
}

export async function say(page, message) {
  await page.getByLabel("Message").fill(message);
  await page.keyboard.press("Enter");
}
