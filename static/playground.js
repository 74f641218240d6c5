// The Playground: sends the conversation, and shows the answer as it arrives.

/**
 * @typedef {{ type: string, content?: { text: string }[], summary?: { text: string }[] }} OutputItem
 * @typedef {{ input_tokens: number, output_tokens: number, estimated?: boolean }} Usage
 * @typedef {{ output: OutputItem[], usage: Usage | null, error: { message: string } | null }} ResponseObject
 * @typedef {{ type: string, delta?: string, item?: OutputItem, response?: ResponseObject }} StreamEvent
 */

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} [within]
 * @returns {T}
 */
function find(selector, kind, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

const form = find("#playground", HTMLFormElement);
const turns = find("#turns", HTMLElement);
const message = find("#message", HTMLTextAreaElement);
const model = find("#model", HTMLSelectElement);
const variant = find("#variant", HTMLSelectElement);
const send = find("#send", HTMLButtonElement);
const stop = find("#stop", HTMLButtonElement);

/** @type {{ role: string, content: string }[]} */
let conversation = [];
/** @type {AbortController | null} */
let pending = null;

/** One question and its answer on the page. */
class Turn {
  answer = "";
  began = performance.now();
  /** @type {number | null} */
  firstToken = null;
  rendering = Promise.resolve();
  rendered = "";

  /** @param {string} question */
  constructor(question) {
    this.root = find("article", HTMLElement, document.importNode(find("#turn", HTMLTemplateElement).content, true));
    this.part(".question").textContent = question;
    turns.append(this.root);
  }

  /** @param {string} selector */
  part(selector) {
    return find(selector, HTMLElement, this.root);
  }

  /** @param {string} text */
  addAnswer(text) {
    this.markFirstToken();
    this.answer += text;
    // One request at a time, each for all the text there is by then.
    this.rendering = this.rendering.then(() => this.render());
  }

  /** @param {string} text */
  addReasoning(text) {
    this.markFirstToken();
    this.part(".reasoning").hidden = false;
    this.part(".reasoning div").append(text);
  }

  markFirstToken() {
    this.firstToken ??= performance.now() - this.began;
    this.part(".figures").textContent = "Answering…";
  }

  async render() {
    if (this.rendered === this.answer) return;
    this.rendered = this.answer;
    try {
      const response = await fetch("/api/playground/markdown", { method: "POST", body: this.rendered });
      if (!response.ok) throw new Error(response.statusText);
      // The server lets none of the model's own markup through.
      this.part(".answer").innerHTML = (await response.json()).html;
    } catch {
      this.part(".answer").textContent = this.rendered;
    }
  }

  /** @param {string} id */
  linkRun(id) {
    Object.assign(this.part(".run-link"), { href: `/runs/${id}`, hidden: false });
  }

  /** @param {string} problem */
  fail(problem) {
    Object.assign(this.part(".problem"), { textContent: problem, hidden: false });
  }

  /**
   * @param {string} ending
   * @param {Usage | null} usage
   */
  finish(ending, usage) {
    const seconds = (/** @type {number} */ milliseconds) => `${(milliseconds / 1000).toFixed(2)} s`;
    const figures = [
      `${ending} after ${seconds(performance.now() - this.began)}`,
      this.firstToken !== null && `first token at ${seconds(this.firstToken)}`,
      usage && `${usage.input_tokens} tokens in, ${usage.output_tokens} out${usage.estimated ? " (estimated)" : ""}`,
    ];
    this.part(".figures").textContent = figures.filter(Boolean).join(" · ");
    this.part("[aria-busy]").setAttribute("aria-busy", "false");
  }
}

/**
 * @param {Response} response
 * @param {Turn} turn
 * @returns {Promise<ResponseObject>}
 */
async function readStream(response, turn) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const json of lines.filter((line) => line.startsWith("data: ")).map((line) => line.slice(6))) {
      /** @type {StreamEvent} */
      const event = JSON.parse(json);
      turn.part(".raw pre").append(`${json}\n`);
      if (event.type === "response.output_item.added" && event.item?.type === "message" && turn.answer) turn.addAnswer("\n\n");
      if (event.type === "response.output_text.delta") turn.addAnswer(event.delta ?? "");
      if (event.type === "response.reasoning_summary_text.delta") turn.addReasoning(event.delta ?? "");
      if (event.response && /completed|incomplete|failed/.test(event.type)) return event.response;
    }
  }
  throw new Error("The stream was cut before the answer ended.");
}

/**
 * @param {Response} response
 * @param {Turn} turn
 * @returns {Promise<ResponseObject>}
 */
async function readWhole(response, turn) {
  /** @type {ResponseObject} */
  const body = await response.json();
  turn.part(".raw pre").textContent = JSON.stringify(body, null, 2);
  for (const item of body.output ?? []) {
    item.summary?.forEach(({ text }) => turn.addReasoning(text));
    item.content?.forEach(({ text }) => turn.addAnswer(turn.answer ? `\n\n${text}` : text));
  }
  return body;
}

/**
 * @param {string} question
 * @param {AbortSignal} signal
 */
async function ask(question, signal) {
  const turn = new Turn(question);
  const input = [...conversation, { role: "user", content: question }];
  const stream = find("#stream", HTMLInputElement).checked;
  const instructions = find("#instructions", HTMLTextAreaElement).value || null;
  try {
    const body = JSON.stringify({ model: variant.value, instructions, input, stream });
    const response = await fetch("/api/playground/responses", { method: "POST", body, signal });
    const runId = response.headers.get("x-request-id");
    if (runId) turn.linkRun(runId);
    const { usage, error } = await (stream && response.ok ? readStream : readWhole)(response, turn);
    if (error) throw new Error(error.message);
    conversation = [...input, { role: "assistant", content: turn.answer }];
    turn.finish("Done", usage);
  } catch (error) {
    if (!signal.aborted) turn.fail(error instanceof Error ? error.message : String(error));
    turn.finish(signal.aborted ? "Stopped" : "Failed", null);
    // The turn is not part of the conversation, so offer the question again.
    if (turn.root.isConnected) message.value ||= question;
  }
}

function listVariants() {
  /** @type {{ spec: string, label: string, selected: boolean }[]} */
  const variants = JSON.parse(model.selectedOptions[0]?.dataset.variants ?? "[]");
  variant.replaceChildren(...variants.map(({ spec, label, selected }) => new Option(label, spec, selected, selected)));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const question = message.value;
  if (pending || !question.trim()) return;
  pending = new AbortController();
  [message.value, send.disabled, stop.hidden] = ["", true, false];
  await ask(question, pending.signal);
  [pending, send.disabled, stop.hidden] = [null, false, true];
  message.focus();
});

message.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});

stop.addEventListener("click", () => pending?.abort());

find("#clear", HTMLButtonElement).addEventListener("click", () => {
  pending?.abort();
  conversation = [];
  turns.replaceChildren();
});

model.addEventListener("change", listVariants);
listVariants();
