// The test suite of the job that `doctor --live` runs, where there is no Python.
import assert from "node:assert";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";

test("the word is there", () => {
  console.log("Real suites print a lot.\n".repeat(2000));
  fs.rmdirSync(fs.mkdtempSync(path.join(os.tmpdir(), "hello-")));
  assert.match(fs.readFileSync("hello.txt", "utf8"), /hello/i);
});
