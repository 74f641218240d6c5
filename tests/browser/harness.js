// A signed-in Chromium for the tests in this folder. `tests/relay/dashboard.rs` starts them, with a gateway.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

import axe from "axe-core";
import { chromium } from "playwright-core";

export const { GATEWAY, RELAY_KEY } = process.env;

function findChromium() {
  const candidates = process.env.PATH.split(path.delimiter).flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)));
  return process.env.CHROMIUM ?? candidates.find(fs.existsSync) ?? assert.fail("install Chromium, or name it in CHROMIUM");
}

/** Runs `visit`, and fails if the console reported any error that it did not expect. */
export async function inBrowser(visit, options = {}) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-background-networking"] });
  try {
    const context = await browser.newContext({ baseURL: GATEWAY, permissions: ["clipboard-read", "clipboard-write"], ...options });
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

export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.deepEqual(serious.map(({ id, nodes }) => `${page.url()}: ${id} at ${nodes[0].html}`), []);
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(overflow <= 0, `${page.url()} is ${overflow}px too wide`);
}

export function api(route, body, signal) {
  const method = body ? "POST" : "GET";
  return fetch(GATEWAY + route, { method, headers: { authorization: `Bearer ${RELAY_KEY}` }, body: JSON.stringify(body), signal });
}

export async function runs() {
  return (await (await api("/api/runs")).json()).data;
}
