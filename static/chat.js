// The Playground's conversation: its turns, and asking the next one.

import { readReply } from "./reply.js";
import { request } from "./session.js";
import { Turn } from "./turn.js";

/**
 * @typedef {{ thread: string, turns: import("./turn.js").TurnRecord[] }} ChatRecord
 * @typedef {{ model: string, instructions: string | null, stream: boolean }} Options
 */

/** The view follows a growing answer if the reader is this close to its end. */
const NEAR_END_PX = 40;

export class Chat {
  /** @type {Turn[]} */
  #turns = [];
  #thread = "";
  #log;
  #isFollowing = true;
  /** @type {AbortController | null} */
  #pending = null;

  /**
   * @param {HTMLElement} log
   * @param {(question: string) => void} askAgain
   * @param {ChatRecord} [record]
   */
  constructor(log, askAgain, record) {
    this.#log = log;
    this.askAgain = askAgain;
    this.#followGrowth();
    this.clear();
    this.#thread = record?.thread ?? this.#thread;
    for (const turn of record?.turns ?? []) {
      // Leaving the page has cancelled its run.
      this.#add(turn.ending ? turn : { ...turn, ending: "Stopped", figures: "Stopped when the page was left" });
    }
  }

  /** @returns {ChatRecord} */
  get record() {
    return { thread: this.#thread, turns: this.#turns.map((turn) => turn.record) };
  }

  get isBusy() {
    return this.#pending !== null;
  }

  stop() {
    this.#pending?.abort();
  }

  clear() {
    this.stop();
    this.#turns = [];
    this.#thread = `playground-${crypto.randomUUID()}`;
    this.#log.replaceChildren();
  }

  /**
   * @param {string} question
   * @param {Options} options
   */
  async ask(question, options) {
    const history = this.#turns.filter((turn) => turn.isSentAgain).flatMap(({ record }) => [
      { role: "user", content: record.question },
      { role: "assistant", content: record.answer },
    ]);
    const body = JSON.stringify({ ...options, input: [...history, { role: "user", content: question }] });
    const blank = { answer: "", reasoning: "", runId: "", problem: "" };
    const turn = this.#add({ ...blank, question, model: options.model, ending: "", figures: "Waiting for Cursor…" });
    this.#pending = new AbortController();
    const { signal } = this.#pending;
    try {
      const headers = { "thread-id": this.#thread };
      const response = await request("/api/playground/responses", { method: "POST", headers, body, signal });
      turn.linkRun(response.headers.get("x-request-id") ?? "");
      const { usage, error } = await readReply(response, turn);
      turn.finish(error ? "Failed" : "Done", { usage, problem: error?.message });
    } catch (error) {
      if (signal.aborted) turn.finish("Stopped");
      else turn.finish("Failed", { problem: error instanceof Error ? error.message : String(error) });
    } finally {
      this.#pending = null;
    }
  }

  /** @param {import("./turn.js").TurnRecord} record */
  #add(record) {
    const turn = new Turn(record);
    turn.part(".again").addEventListener("click", () => this.askAgain(record.question));
    this.#turns.push(turn);
    this.#isFollowing = true;
    this.#log.append(turn.root);
    return turn;
  }

  /** Only scrolling up ends the following, as the answer can outgrow the view before its scroll event arrives. */
  #followGrowth() {
    const log = this.#log;
    let lastTop = 0;
    log.addEventListener("scroll", () => {
      const isNearEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PX;
      this.#isFollowing = isNearEnd || (this.#isFollowing && log.scrollTop >= lastTop);
      lastTop = log.scrollTop;
    });
    const follow = () => {
      if (this.#isFollowing && log.scrollTop >= lastTop - NEAR_END_PX) log.scrollTop = log.scrollHeight;
    };
    new MutationObserver(follow).observe(log, { childList: true, subtree: true });
  }
}
