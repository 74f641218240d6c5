// Reading a reply of the Responses protocol, streamed or whole.

/**
 * @typedef {{ type: string, content?: { text: string }[], summary?: { text: string }[] }} OutputItem
 * @typedef {{ input_tokens: number, output_tokens: number, estimated?: boolean }} Usage
 * @typedef {{ output?: OutputItem[], usage?: Usage | null, error: { message: string } | null }} ResponseObject
 * @typedef {{ type: string, delta?: string, item?: OutputItem, response?: ResponseObject }} StreamEvent
 *
 * @typedef {object} Listener
 * @property {(text: string) => void} addAnswer
 * @property {(text: string) => void} addReasoning
 * @property {(text: string) => void} addRaw
 * @property {() => void} startMessage
 */

const LAST_EVENTS = ["response.completed", "response.incomplete", "response.failed"];
const DATA = "data: ";

/** @param {NonNullable<Response["body"]>} body */
async function* linesOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * @param {NonNullable<Response["body"]>} body
 * @param {Listener} listener
 */
async function readStream(body, listener) {
  for await (const line of linesOf(body)) {
    if (!line.startsWith(DATA)) continue;
    const json = line.slice(DATA.length);
    /** @type {StreamEvent} */
    const { type, item, delta = "", response } = JSON.parse(json);
    listener.addRaw(`${json}\n`);
    if (type === "response.output_item.added" && item?.type === "message") listener.startMessage();
    if (type === "response.output_text.delta") listener.addAnswer(delta);
    if (type === "response.reasoning_summary_text.delta") listener.addReasoning(delta);
    if (response && LAST_EVENTS.includes(type)) return response;
  }
  throw new Error("The stream was cut before the answer ended.");
}

/**
 * @param {Response} response
 * @param {Listener} listener
 * @returns {Promise<ResponseObject>}
 */
export async function readReply(response, listener) {
  if (response.body && response.headers.get("content-type")?.startsWith("text/event-stream")) {
    return readStream(response.body, listener);
  }
  /** @type {ResponseObject} */
  const whole = await response.json();
  listener.addRaw(JSON.stringify(whole, null, 2));
  for (const { summary = [], content = [] } of whole.output ?? []) {
    for (const { text } of summary) listener.addReasoning(text);
    for (const { text } of content) {
      listener.startMessage();
      listener.addAnswer(text);
    }
  }
  return whole;
}
