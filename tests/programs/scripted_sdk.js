// A stand-in for the SDK inside Cursor's bridge. Each run plays the oldest script in the folder
// SCRIPTED_SDK, and everything that the bridge asks for is appended to the file `log` there.
import { randomUUID } from "node:crypto";
import { EventEmitter, on } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";

import { runCommand } from "./scripted_shell.js";

const folder = process.env.SCRIPTED_SDK;
const KNOWN_TOOLS = "mcp read grep glob ls edit delete shell task webSearch webFetch semSearch readLints updateTodos readTodos await".split(" ");

const TOOLS_WITHOUT_EVENTS = "await writeShellStdin applyAgentDiff generateVideo writeCanvas createAgent sendToAgent webSearch webFetch".split(" ");
const NEEDS_APPROVAL = /(^|\/)(\.vscode\/|\.idea\/|\.claude\/[^/]*\.json$)/;

const MAX_RESULT_BYTES = 40_000;
const MAX_LISTING_BYTES = 12_000;

// Cursor's server saves a long text to a file, and gives the model only the path.
function withinLimit(text, maxBytes) {
  return Buffer.byteLength(text) > maxBytes ? "Large output has been written to agent-tools/output.txt" : text;
}

function log(kind, fields) {
  fs.appendFileSync(path.join(folder, "log"), `${JSON.stringify({ kind, bridge: process.pid, at: performance.timeOrigin + performance.now(), ...fields })}\n`);
}

function takeScript(prompt) {
  for (const file of fs.readdirSync(folder).filter((name) => name.endsWith(".json")).sort()) {
    try {
      const { words, steps } = JSON.parse(fs.readFileSync(path.join(folder, file)));
      if (!prompt.includes(words)) continue;
      fs.unlinkSync(path.join(folder, file));
      return steps;
    } catch {
      // Another bridge was first.
    }
  }
  return [{ say: "OK" }];
}

export class CursorSdkError extends Error {
  constructor(name, message) {
    super(message);
    this.name = name;
  }
}

class Run {
  id = `run-${randomUUID()}`;
  createdAt = Date.now();
  text = "";
  outputs = [];
  messages = new EventEmitter();
  queued = on(this.messages, "message", { close: ["end"] });
  ended = Promise.withResolvers();

  constructor(agent, steps, onDelta) {
    Object.assign(this, { agent, agentId: agent.agentId, onDelta });
    this.tell("status", { status: "RUNNING" });
    void this.play(steps);
  }

  stream = async function* () {
    for await (const [message] of this.queued) yield message;
  };

  wait = () => this.ended.promise;

  async cancel() {
    log("cancel", { agentId: this.agentId });
    if (this.isDeaf) await this.ended.promise;
    await sleep(this.cancelDelay ?? 0);
    this.end("cancelled");
  }

  tell(type, fields) {
    this.messages.emit("message", { type, agent_id: this.agentId, run_id: this.id, ...fields });
  }

  update(type, fields) {
    if (this.status) return;
    const deliver = () => this.onDelta?.({ update: { type, ...fields } });
    if (this.eventDelay) this.lastDelivery = sleep(this.eventDelay).then(deliver);
    else deliver();
  }

  end(status, error) {
    if (this.status) return;
    this.status = status;
    this.tell("status", { status: status.toUpperCase(), message: error?.message });
    this.messages.emit("end");
    this.ended.resolve({ id: this.id, status, result: this.text, usage: this.usage, error });
  }

  async play(steps) {
    for (const step of steps) {
      await setImmediate();
      while (isOffline() && !this.status) await sleep(10);
      if (this.status) return;
      await this.playStep(step);
    }
    this.update("turn-ended", { usage: this.usage });
    await this.lastDelivery;
    this.end("finished");
  }

  playStep(step) {
    const [name, value] = Object.entries(step)[0];
    return this.steps[name](value, step);
  }

  async builtIn(type, args, act) {
    const callId = randomUUID();
    this.text = "";
    this.update("tool-call-started", { callId, toolCall: { type, args } });
    const result = await (async () => ({ status: "success", value: await act() }))().catch(({ message }) => ({ status: "error", error: message }));
    this.update("tool-call-completed", { callId, toolCall: { type, args, result } });
    return result;
  }

  async customCall({ name, args = {}, repeat, giveUpOnce }, callId, delay) {
    await sleep(delay);
    const callBack = () => this.agent.options.local.customTools[name].execute(args, { toolCallId: callId });
    const giveUp = () => this.steps.waitFor(giveUpOnce).then(() => ({ content: [] }));
    const execute = () => Promise.race(giveUpOnce ? [callBack(), giveUp()] : [callBack()]);
    log("call", { name });
    const [result] = await Promise.all(repeat ? [execute(), execute()] : [execute()]).catch((error) => [{ failed: error.message, content: [] }]);
    log("result", { name, result });
    this.update("tool-call-completed", { callId, toolCall: { type: "mcp", args: { toolName: name }, result: { status: "success" } } });
    return withinLimit(result.content.map((part) => part.text ?? `<${part.mimeType}>`).join(""), MAX_RESULT_BYTES);
  }

  inWorkspace = (file) => path.resolve(this.agent.options.local.cwd, file);

  isSandboxed = () => Boolean(this.agent.options.local.sandboxOptions?.enabled);

  // The sandbox asks for an approval that nobody is there to give.
  refuseInSandbox() {
    if (this.isSandboxed()) throw new Error("This action needs an approval.");
  }

  write(file, change) {
    return this.builtIn("edit", { path: this.inWorkspace(file) }, async () => {
      if (this.streamTime) await sleep(this.streamTime);
      if (NEEDS_APPROVAL.test(file)) this.refuseInSandbox();
      fs.mkdirSync(path.dirname(this.inWorkspace(file)), { recursive: true });
      change(this.inWorkspace(file));
    });
  }

  steps = {
    say: (text) => {
      this.text += text;
      this.update("text-delta", { text });
      this.tell("assistant", { message: { role: "assistant", content: [{ type: "text", text }] } });
    },
    think: (text) => this.update("thinking-delta", { text }),
    sayOutputs: () => this.steps.say(this.outputs.join("|")),
    // `count` is what the stream claims: the truth if it is left out, and nothing if null.
    calls: async (calls, { count = calls.length, gap = 0, reversed }) => {
      this.text = "";
      const ids = calls.map(() => `call\n${randomUUID()}`);
      this.update("step-started", { stepId: 1 });
      ids.forEach((callId, n) => this.update("tool-call-started", { callId, toolCall: { type: "mcp", args: { toolName: calls[n].name } } }));
      if (count !== null) this.update("tool-requests-listed", { callCount: count });
      this.outputs = await Promise.all(calls.map((call, n) => this.customCall(call, ids[n], gap * (reversed ? calls.length - n : n))));
    },
    listTools: () => (this.outputs = [withinLimit(JSON.stringify(this.agent.options.local.customTools), MAX_LISTING_BYTES)]),
    // After a reconnect the step is played again from its start, under the same id.
    step: (stepId) => {
      this.text = "";
      this.update("step-started", { stepId });
    },
    // This is what GetUsage reports for the run, `after` so many milliseconds.
    bill: (figures, { after = 0 }) => this.agent.bills.push({ ...figures, from: Date.now() + after }),
    update: ({ type, ...fields }) => this.update(type, fields),
    usage: (usage) => (this.usage = { cacheReadTokens: 0, cacheWriteTokens: 0, totalTokens: usage.inputTokens + usage.outputTokens, ...usage }),
    use: (type) => TOOLS_WITHOUT_EVENTS.includes(type) || this.builtIn(type, {}, () => ({})),
    read: (file) => this.builtIn("read", { path: this.inWorkspace(file) }, () => ({})),
    edit: (file, { text }) => this.write(file, (target) => fs.writeFileSync(target, text)),
    append: (file, { text }) => this.write(file, (target) => fs.writeFileSync(target, fs.readFileSync(target) + text)),
    // Where the tool fails, a model turns to the shell.
    remove: async (file) => {
      const { status } = await this.builtIn("delete", { path: file }, () => {
        this.refuseInSandbox();
        fs.rmSync(this.inWorkspace(file));
      });
      if (status === "error") await this.steps.shell(`rm '${file}'`, {});
    },
    moveShellTo: (folder) => (this.shellFolder = folder),
    // Without the sandbox, a command starts in the bridge's own folder.
    shell: (command, { blockUntil }) =>
      this.builtIn("shell", { command }, () => {
        const [workspace, isSandboxed] = [this.inWorkspace("."), this.isSandboxed()];
        const cwd = path.resolve(isSandboxed ? workspace : process.cwd(), this.shellFolder ?? ".");
        return runCommand(command, { workspace, cwd, isSandboxed, blockUntil });
      }),
    // Runs the commands in the prompt's `sh` blocks. `then` is added to each, in the same call.
    runChecks: async (_, { blockUntil, then = "" }) => {
      for (const [, command] of this.agent.lastPrompt.matchAll(/^```sh\n(.*?)\n```$/gms)) {
        await this.steps.shell(`${command}\n${then}`, { blockUntil });
      }
    },
    delayEvents: (delay) => (this.eventDelay = delay),
    // A model takes this long to write an edit out, after naming its file. A cancel meanwhile comes too late.
    streamFor: (time) => (this.streamTime = this.cancelDelay = time),
    delayCancel: (delay) => (this.cancelDelay = delay),
    acceptAfter: () => {},
    sleep,
    waitFor: async (file) => {
      while (!fs.existsSync(file) && !this.status) await sleep(10);
    },
    // Plays a step beside the following ones, once a file exists.
    later: (step, { once }) => void this.steps.waitFor(once).then(() => this.playStep(step)),
    hang: () => this.ended.promise,
    goDeaf: () => (this.isDeaf = true),
    fail: (message) => this.end("error", message ? { message } : undefined),
    crash: () => process.kill(process.pid, "SIGKILL"),
  };
}

function billedSoFar(bills) {
  const landed = bills.filter((bill) => bill.from <= Date.now());
  const sum = (field) => landed.reduce((total, bill) => total + (bill[field] ?? 0), 0);
  const usage = Object.fromEntries(["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"].map((field) => [field, sum(field)]));
  const hasCost = landed.some((bill) => "rawCostCents" in bill);
  const cost = hasCost ? { rawCostCents: sum("rawCostCents"), chargedCents: sum("chargedCents") } : undefined;
  return { usage: { ...usage, totalTokens: usage.inputTokens + usage.outputTokens }, cost, runs: [] };
}

// While the file `offline` exists, a run waits in silence for it to go, as the real one retries.
const isOffline = () => fs.existsSync(path.join(folder, "offline"));

async function me() {
  log("me", {});
  if (isOffline()) throw new CursorSdkError("NetworkError", "Network request failed");
  return {};
}

async function probeSandbox() {
  refuseWithoutSandbox();
  return new Run(this, []);
}

function refuseWithoutSandbox() {
  if (fs.existsSync(path.join(folder, "lacks-sandbox"))) {
    throw new CursorSdkError("ConfigurationError", "Local SDK sandboxing was requested, but sandboxing is not supported in this environment.");
  }
}

function open(kind, options) {
  if (options.tools?.some((name) => !KNOWN_TOOLS.includes(name)) && !fs.existsSync(path.join(folder, "ignores-restrictions"))) {
    throw new CursorSdkError("ConfigurationError", "Unknown tool name(s)");
  }
  // The check of the sandbox is no run, so it takes no script and stays out of the log.
  if (options.apiKey === "no-key") return { agentId: options.agentId, send: probeSandbox };
  log(kind, { options, env: process.env });
  return {
    agentId: options.agentId ?? `agent-${randomUUID()}`,
    model: options.model,
    options,
    bills: [],
    async getUsage() {
      log("usage", { agentId: this.agentId });
      return billedSoFar(this.bills);
    },
    async send(message, { onDelta, model } = {}) {
      if (options.local.sandboxOptions?.enabled) refuseWithoutSandbox();
      this.lastPrompt = message.text ?? message;
      log("send", { agentId: this.agentId, text: this.lastPrompt, images: message.images, model });
      const steps = takeScript(this.lastPrompt);
      if (steps[0]?.refuse) throw new CursorSdkError(steps[0].refuse, steps[0].message);
      if (steps[0]?.acceptAfter) await sleep(steps[0].acceptAfter);
      return new Run(this, steps, onDelta);
    },
    async [Symbol.asyncDispose]() {
      log("close", { agentId: this.agentId });
    },
  };
}

export const Agent = {
  create: async (options) => open("create", options),
  resume: async (agentId, options) => open("resume", { ...options, agentId }),
  delete: async (agentId) => log("delete", { agentId }),
};

export const Cursor = { me, models: { list: async () => [] } };
export function configureCursorSdk() {}
export function composeLocalAgentStore() {}
export class JsonlLocalAgentStore {}
