import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { ask, GATEWAY, inBrowser, open, PAGES, RELAY_KEY, runs } from "./harness.js";

/** Runs `visit` with a server of the test's own on another local port, and the headers that it has received. */
async function withNeighbour(visit) {
  const received = [];
  const neighbour = createServer((request, response) => {
    received.push(request.headers);
    response.setHeader("content-type", "text/html").end("<body></body>");
  });
  await once(neighbour.listen(0, "127.0.0.1"), "listening");
  await visit(`http://127.0.0.1:${neighbour.address().port}`, received).finally(() => neighbour.close().closeAllConnections());
}

test("a page on another local port can read and change nothing", () =>
  withNeighbour((address) =>
    inBrowser(async (own) => {
      const id = await ask("zebra");
      const page = await own.context().newPage();
      await page.goto(address);
      const read = await page.evaluate(async ([gateway, id]) => {
        const post = (route, body) => fetch(gateway + route, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {});
        await post("/api/playground/responses", '{"input":"hello"}');
        await post(`/runs/${id}/delete`);
        await post("/settings", new URLSearchParams({ keep_all_text: "on" }));
        await post("/sign-out");
        const frame = Object.assign(document.createElement("iframe"), { src: `${gateway}/runs` });
        await new Promise((loaded) => document.body.append(Object.assign(frame, { onload: loaded })));
        return fetch(`${gateway}/api/runs`, { credentials: "include" }).then((response) => response.text(), () => "refused");
      }, [GATEWAY, id]);

      assert.equal(read, "refused");
      assert.ok(!page.frames().some((frame) => frame.url().startsWith(GATEWAY)));
      assert.deepEqual((await runs()).map(({ id }) => id), [id]);
      await open(own, "/settings");
      assert.equal(await own.getByLabel("Keep the text").isChecked(), false);
    }),
  ));

test("what a server on another local port receives is useless", () =>
  withNeighbour((address, received) =>
    inBrowser(async (page) => {
      const id = await ask("zebra");
      await page.goto(address);
      const { cookie } = received[0];
      assert.match(cookie, /cursor_relay_\d+=/);
      assert.equal(await page.evaluate(() => localStorage.length), 0);
      for (const route of [...PAGES, `/runs/${id}`, "/api/runs"]) {
        assert.doesNotMatch(await (await fetch(GATEWAY + route, { headers: { cookie } })).text(), /zebra|resp_|grok/, route);
      }

      // A link from there still opens the page itself.
      await page.evaluate((target) => location.assign(target), `${GATEWAY}/runs/${id}`);
      await page.getByText("zebra", { exact: true }).waitFor();
    }),
  ));

test("saving after a sign out in another tab leads to the sign in page", () =>
  inBrowser(async (page) => {
    // The page's own updates would find out first.
    await page.route("/banner", () => {});
    await open(page, "/settings");
    const other = await page.context().newPage();
    await open(other, "/settings");
    await other.getByRole("button", { name: "Sign out" }).click();
    await other.getByLabel("Relay key").waitFor();

    await page.getByRole("button", { name: "Set the budget" }).click();
    await page.getByLabel("Relay key").fill(RELAY_KEY);
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.getByRole("heading", { name: "Settings" }).waitFor();
  }));

test("an open page leaves when its sign in ends", () =>
  inBrowser(async (page) => {
    await open(page, "/runs");
    await page.context().clearCookies();
    await page.waitForURL("/sign-in?next=%2Fruns");
  }));
