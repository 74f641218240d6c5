// One question of the Playground and its answer, on the page.

import { find, prose } from "./dom.js";
import { request } from "./session.js";

/**
 * This is all that is needed to show a turn again after a reload.
 * @typedef {object} TurnRecord
 * @property {string} question
 * @property {string} model
 * @property {string} answer
 * @property {string} reasoning
 * @property {string} runId
 * @property {"" | "Done" | "Stopped" | "Failed"} ending This is empty while the answer is on its way.
 * @property {string} problem
 * @property {string} figures
 */

/** @param {number} milliseconds */
function seconds(milliseconds) {
  return `${(milliseconds / 1000).toFixed(2)} s`;
}

export class Turn {
  #began = performance.now();
  /** @type {number | null} */
  #firstTokenAfter = null;
  #rendering = Promise.resolve();
  #renderedAnswer = "";

  /** @param {TurnRecord} record */
  constructor(record) {
    this.record = record;
    this.root = find("article", HTMLElement, document.importNode(find("#turn", HTMLTemplateElement).content, true));
    this.part(".question").textContent = record.question;
    this.part(".answerer").textContent = record.model;
    this.part(".reasoning div").textContent = record.reasoning;
    this.#show();
    this.#renderSoon();
  }

  /** A stopped answer counts as far as it got. */
  get isSentAgain() {
    const { ending, answer } = this.record;
    return ending === "Done" || (ending === "Stopped" && answer.trim() !== "");
  }

  /** @param {string} selector */
  part(selector) {
    return find(selector, HTMLElement, this.root);
  }

  startMessage() {
    if (this.record.answer) this.addAnswer("\n\n");
  }

  /** @param {string} text */
  addAnswer(text) {
    this.record.answer += text;
    this.#markToken();
    this.#renderSoon();
  }

  /** @param {string} text */
  addReasoning(text) {
    this.record.reasoning += text;
    this.part(".reasoning div").append(text);
    this.#markToken();
  }

  /** @param {string} text */
  addRaw(text) {
    this.part(".raw").hidden = false;
    this.part(".raw pre").append(text);
  }

  /** @param {string} runId */
  linkRun(runId) {
    this.record.runId = runId;
    this.#show();
  }

  /**
   * @param {TurnRecord["ending"]} ending
   * @param {{ usage?: import("./reply.js").Usage | null, problem?: string }} [details]
   */
  finish(ending, { usage, problem = "" } = {}) {
    const figures = [
      `${ending} after ${seconds(performance.now() - this.#began)}`,
      this.#firstTokenAfter !== null && `first token at ${seconds(this.#firstTokenAfter)}`,
      usage && `${usage.input_tokens} tokens in, ${usage.output_tokens} out${usage.estimated ? " (estimated)" : ""}`,
    ];
    Object.assign(this.record, { ending, problem, figures: figures.filter(Boolean).join(" · ") });
    this.#show();
  }

  #markToken() {
    this.#firstTokenAfter ??= performance.now() - this.#began;
    this.record.figures = "Answering…";
    this.#show();
  }

  #show() {
    const { reasoning, runId, ending, problem, figures } = this.record;
    this.part(".reply").setAttribute("aria-busy", String(!ending));
    this.part(".reasoning").hidden = !reasoning;
    this.part(".problem").hidden = !problem;
    this.part(".problem").replaceChildren(...prose(problem));
    this.part(".left-out").hidden = !ending || this.isSentAgain;
    this.part(".figures").textContent = figures;
    Object.assign(this.part(".run-link"), { href: `/runs/${runId}`, hidden: !runId });
  }

  /** One request goes out at a time, each for all the text that there is by then. */
  #renderSoon() {
    this.#rendering = this.#rendering.then(() => this.#render());
  }

  async #render() {
    const { answer } = this.record;
    if (answer === this.#renderedAnswer) return;
    this.#renderedAnswer = answer;
    try {
      const response = await request("/api/playground/markdown", { method: "POST", body: answer });
      if (!response.ok) throw new Error(response.statusText);
      // The server lets none of the model's own markup through.
      this.part(".answer").innerHTML = (await response.json()).html;
    } catch {
      this.part(".answer").textContent = answer;
    }
  }
}
