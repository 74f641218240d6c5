// The shell tool of `scripted_sdk.js`, which loses long output and moves slow commands to the background as Cursor's does.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const MAX_OUTPUT_BYTES = 40_000;
const BLOCK_UNTIL = 30_000;

function unconfined(command) {
  if (process.platform !== "win32") return { words: ["sh", "-c", command] };
  return { words: ["pwsh", "-NoProfile", "-NonInteractive", "-Command", command] };
}

// Cursor's own helper confines the command, if the test has named it.
function confined(command, workspace) {
  const named = path.join(process.env.SCRIPTED_SDK, "sandbox-helper");
  if (!fs.existsSync(named)) return unconfined(command);
  const [helper, policy] = [fs.readFileSync(named, "utf8"), path.join(process.env.SCRIPTED_SDK, "policy")];
  // The workspace's own policy is read anew for each command, and any allowed host switches the network on.
  const own = path.join(workspace, ".cursor/sandbox.json");
  const network = fs.existsSync(own) ? JSON.parse(fs.readFileSync(own)).networkPolicy : undefined;
  const sandbox = { type: "workspace_readwrite", cwd: workspace, networkAccess: Boolean(network?.allow?.length) };
  fs.writeFileSync(policy, JSON.stringify({ sandbox, networkPolicy: network && { version: 1, ...network } }));
  const env = { ...process.env, PATH: `${process.env.PATH}${path.delimiter}${path.dirname(helper)}` };
  return { words: [helper, "--policy", policy, "--", "bash", "-c", command], env };
}

function keep(kind, workspace, text) {
  const data = process.env.CURSOR_DATA_DIR ?? path.join(os.homedir(), ".cursor");
  const folder = path.join(data, "projects", workspace.match(/[a-z0-9]+/gi).join("-"), kind);
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, `${randomUUID()}.txt`), text);
}

export async function runCommand(command, { workspace, cwd, isSandboxed, blockUntil = BLOCK_UNTIL }) {
  const { words, env } = isSandboxed ? confined(command, workspace) : unconfined(command);
  const child = spawn(words[0], words.slice(1), { cwd, env, detached: process.platform !== "win32", windowsHide: true, stdio: ["ignore", "pipe", "pipe"] });
  const printed = { stdout: "", stderr: "" };
  for (const stream of Object.keys(printed)) child[stream].on("data", (chunk) => (printed[stream] += chunk));

  const ended = once(child, "close");
  const [exitCode] = await Promise.race([ended, sleep(blockUntil, [], { ref: false })]);
  if (exitCode === undefined) {
    // No later event tells how it went.
    void ended.then(([code]) => keep("terminals", workspace, `${command}\n${printed.stdout}\n---\nexit_code: ${code}\nended_at: ${new Date().toISOString()}\n---`));
    return { exitCode: 0, stdout: "", stderr: "" };
  }
  if (Buffer.byteLength(printed.stdout + printed.stderr) > MAX_OUTPUT_BYTES) {
    keep("agent-tools", workspace, printed.stdout + printed.stderr);
    return { exitCode, stdout: "", stderr: "" };
  }
  return { exitCode, ...printed };
}
