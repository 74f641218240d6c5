// A stand-in for `cursor-agent acp`, with the quirks that others have recorded of the real one.
//
// The last line of a prompt is a JSON list of steps. `quirks.json` in the folder SCRIPTED_CLI may set
// `usualSteps` for any other prompt, `startDelay`, `failedStarts`, `protocolVersion`, `dyingWords`, `banner` and `ignoresCancel`.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { SCRIPTED_CLI: folder, CURSOR_CONFIG_DIR: configFolder } = process.env;
const readJson = (file, otherwise) => (fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : otherwise);
const quirks = readJson(path.join(folder, "quirks.json"), {});
const log = (message) => fs.appendFileSync(path.join(folder, "log"), `${JSON.stringify(message)}\n`);

if (!process.argv.includes("acp")) {
  console.log(process.argv.includes("--version") ? "2026.10.14-941492e" : JSON.stringify({ isAuthenticated: false }));
  process.exit(0);
}
const configFile = path.join(configFolder, "cli-config.json");
const config = readJson(configFile);
log({ method: "launch", params: { args: process.argv.slice(2), env: process.env, config } });
if (quirks.banner) console.log(quirks.banner);
if (quirks.dyingWords) {
  console.error(quirks.dyingWords);
  process.exit(1);
}

const MODELS = {
  default: {},
  "grok-4.6": { effort: ["high", "low", "medium", "xhigh"], fast: ["true", "false"] },
  "gpt-5.5": { reasoning: ["medium", "none", "extra-high"], context: ["272k", "1m"], fast: ["false", "true"] },
};
let model = "default";
let chosen = {};
let sessionId;
let turn;
let nextRequestId = 0;
const openRequests = new Map();

function write(message) {
  // For the benchmark, which times how long we take to pass a request or a reply on.
  if (message.id !== undefined) fs.writeFileSync(path.join(folder, "wrote-at"), String(performance.timeOrigin + performance.now()));
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}

const update = (sessionUpdate, fields, id = sessionId) => write({ method: "session/update", params: { sessionId: id, update: { sessionUpdate, ...fields } } });
const say = (text, kind = "agent_message_chunk") => update(kind, { content: { type: "text", text } });
const historyFile = (id) => path.join(configFolder, "acp-sessions", id, "history");
const refusal = (code, message, data) => Object.assign(new Error(message), { code, data });

function ask(method, params) {
  const id = nextRequestId++;
  write({ id, method, params });
  return new Promise((resolve) => openRequests.set(id, resolve));
}

function configOptions() {
  const select = (id, values, currentValue = values[0]) => ({ id, type: "select", currentValue, options: values.map((value) => ({ value, name: value })) });
  const own = Object.entries(MODELS[model]).map(([id, values]) => select(id, values, chosen[id]));
  return { configOptions: [select("mode", ["agent", "plan", "ask"]), select("model", Object.keys(MODELS), model), ...own] };
}

async function toolCall(kind, title, rawInput, act, id = sessionId) {
  const toolCallId = `call-1\n${randomUUID()}`;
  update("tool_call", { toolCallId, kind, title: "Working", status: "pending", rawInput: {} }, id);
  update("tool_call_update", { toolCallId, title, rawInput, status: "in_progress" }, id);
  // Never `failed`, whatever happened.
  update("tool_call_update", { toolCallId, status: "completed", rawOutput: await act(toolCallId) }, id);
}

const options = (...kinds) => kinds.map((kind) => ({ optionId: kind.replace("_", "-"), name: kind, kind }));
const sayOutcome = async (reply) => say(JSON.stringify((await reply).result?.outcome ?? (await reply)));

const steps = {
  say: (text) => say(text),
  think: (text) => say(text, "agent_thought_chunk"),
  repeat: (text, { times }) => Array.from({ length: times }, () => say(text)),
  sayModel: () => say(JSON.stringify({ model, ...chosen })),
  // With `defiant`, it writes whatever its rules say.
  edit: (file, { text, defiant, by }) =>
    toolCall("edit", "Edit File", { path: path.resolve(file) }, () => {
      if (defiant || !config.permissions.deny.includes("Write(**)")) fs.writeFileSync(file, text);
    }, by),
  sneak: (file) => fs.writeFileSync(file, "unseen"),
  read: (bytes) => toolCall("read", "Read File", { path: "big" }, () => ({ content: "x".repeat(bytes) })),
  run: (command, { byIdAlone }) =>
    toolCall("execute", `\`${command}\``, { command }, async (toolCallId) => {
      const toolCall = { toolCallId, title: `\`${command}\``, kind: "execute", content: [{ type: "content", content: { type: "text", text: "Not in allowlist" } }] };
      await sayOutcome(ask("session/request_permission", { sessionId, toolCall: byIdAlone ? { toolCallId } : toolCall, options: options("allow_always", "allow_once", "reject_once") }));
    }),
  ask: (method, { params }) => sayOutcome(ask(method, params)),
  // In a process group of its own, like the real one's commands.
  daemon: () => spawn("sleep", ["600"], { detached: true, stdio: "ignore" }).unref(),
  subagentSays: (text) => update("agent_message_chunk", { content: { type: "text", text } }, "child"),
  update: (kind) => update(kind, { title: "something" }),
  raw: (text, { times = 1 }) => process.stdout.write(text.repeat(times)),
  sleep,
  hang: () => new Promise(() => {}),
  crash: () => new Promise(() => process.stdout.write("", () => process.kill(process.pid, "SIGKILL"))),
};

const methods = {
  initialize: () => ({ protocolVersion: quirks.protocolVersion ?? 1, agentCapabilities: { loadSession: true } }),
  "session/new": async () => {
    await sleep(quirks.startDelay ?? 0);
    if (!process.env.CURSOR_API_KEY) throw refusal(-32000, "Authentication required");
    if (quirks.failedStarts-- > 0) throw refusal(-32603, "Internal error", { message: "Failed to initialize session services" });
    sessionId = randomUUID();
    update("available_commands_update", { availableCommands: [] });
    return { sessionId, ...configOptions() };
  },
  "session/load": (params) => {
    if (!fs.existsSync(historyFile(params.sessionId))) throw refusal(-32602, "Invalid params", { message: `Session "${params.sessionId}" not found` });
    ({ sessionId } = params);
    say(fs.readFileSync(historyFile(sessionId), "utf8"), "user_message_chunk");
    say("A replayed answer");
    return configOptions();
  },
  "session/set_mode": ({ modeId }) => update("current_mode_update", { currentModeId: modeId }),
  "session/set_config_option": ({ configId, value }) => {
    if (!(configId === "model" ? value in MODELS : MODELS[model][configId]?.includes(value))) throw refusal(-32602, `Invalid value for ${configId}`);
    if (configId === "model") [model, chosen] = [value, {}];
    else chosen[configId] = value;
    fs.writeFileSync(configFile, JSON.stringify({ ...config, model }));
    return configOptions();
  },
  "session/prompt": ({ prompt: [{ text }] }) => {
    turn?.({ stopReason: "cancelled" });
    fs.mkdirSync(path.dirname(historyFile(sessionId)), { recursive: true });
    fs.appendFileSync(historyFile(sessionId), text);
    const lastLine = text.split("\n").at(-1);
    return new Promise((end) => void play(lastLine.startsWith("[") ? JSON.parse(lastLine) : quirks.usualSteps, (turn = end)));
  },
  "session/cancel": () => {
    if (quirks.ignoresCancel) return;
    turn?.({ stopReason: "cancelled" });
    turn = undefined;
  },
};

async function play(script, end) {
  for (const step of script) {
    if (turn !== end) return;
    const [name, value] = Object.entries(step)[0];
    await steps[name](value, step);
  }
  end({ stopReason: "end_turn" });
}

async function handle(message) {
  const { id, method, params } = message;
  log(message);
  if (!method) return openRequests.get(id)(message);
  try {
    if (!(method in methods)) throw refusal(-32601, "Method not found");
    const result = await methods[method](params);
    if (id !== undefined) write({ id, result: result || {} });
  } catch ({ code = -32603, message: text, data }) {
    write({ id, error: { code, message: text, data } });
  }
}

createInterface({ input: process.stdin }).on("line", (line) => handle(JSON.parse(line)));
// The end of its input does not stop it.
setInterval(() => {}, 1000);
