import assert from "node:assert/strict";
import { test } from "node:test";

import { api, ask, assertAccessible, assertFits, inBrowser, open, PAGES, say } from "./harness.js";

const MARKUP = `<img src=x onerror="document.title='pwned'"><b id="injected">markup</b>`;

test("empty pages are accessible", () =>
  inBrowser(async (page) => {
    for (const address of PAGES) {
      await open(page, address);
      await assertAccessible(page);
    }
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Relay key").waitFor();
    await assertAccessible(page);
  }));

test("markup stays text and full pages are accessible in both themes", async () => {
  const model = (await (await api("/v1/models")).json()).data.at(-1).id;
  const ids = [await ask(`markup ${MARKUP}`, { instructions: MARKUP, model }), await ask(`break ${MARKUP}`)];
  await ask("refused", { model: `no ${MARKUP}` });
  const details = ids.flatMap((id) => [`/runs/${id}`, `/conversations/${id}`]);
  const looks = [{ colorScheme: "light" }, { colorScheme: "dark", viewport: { width: 360, height: 740 }, timezoneId: "Asia/Kathmandu" }];
  for (const look of looks) {
    await inBrowser(async (page) => {
      for (const address of [...PAGES, ...details, `/runs?q=${encodeURIComponent(MARKUP)}`]) {
        await open(page, address);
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

test("pages are readable at every width", () =>
  inBrowser(async (page) => {
    const id = await ask("tabulate the figures of the last quarter");
    await ask("hang while the widths are tried");
    for (const address of [...PAGES, "/?days=90", `/runs/${id}`, `/conversations/${id}`]) {
      await open(page, address);
      await page.evaluate(() => document.querySelectorAll("details").forEach((details) => (details.open = true)));
      for (const width of [320, 390, 600, 800, 860, 930, 1000, 1110, 1440]) {
        await page.setViewportSize({ width, height: 800 });
        await assertFits(page);
        const squeezed = await page.evaluate(() => {
          const cells = document.querySelectorAll(".subject, .lead, td.text, .markdown td");
          const isSqueezed = (cell) => cell.textContent.trim().length > 12 && cell.getBoundingClientRect().width < (cell.matches(".subject") ? 200 : 90);
          return [...cells].filter(isSqueezed).map((cell) => cell.textContent);
        });
        assert.deepEqual(squeezed, [], `${address} at ${width}px`);
      }
    }
  }));

test("messages show no raw backticks", () =>
  inBrowser(async (page, errors) => {
    await open(page, "/runs/nothing");
    assert.equal(await page.locator("#failure code").textContent(), "nothing");
    assert.match(errors.splice(0).join(), /404/);
    for (const address of ["/logs", "/runs?status=failed"]) {
      await open(page, address);
      assert.doesNotMatch(await page.locator("main").textContent(), /`/);
    }
    await page.locator("tbody a").first().click();
    await page.locator("#error code", { hasText: "cursor-relay doctor" }).waitFor();
    assert.doesNotMatch(await page.locator("#error, #timeline").allTextContents().then(String), /`/);
  }));
