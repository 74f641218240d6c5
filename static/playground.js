// The Playground's controls. They and the conversation last as long as the tab, through Back and reload.

import { Chat } from "./chat.js";
import { find } from "./dom.js";

const STORAGE_KEY = "cursor-relay playground";

/**
 * @typedef {object} Saved
 * @property {import("./chat.js").ChatRecord} chat
 * @property {string} model
 * @property {string} variant
 * @property {string} instructions
 * @property {boolean} stream
 * @property {string} draft
 */

/**
 * A value that the account no longer has is ignored.
 * @param {HTMLSelectElement} select
 * @param {string | undefined} value
 */
function choose(select, value) {
  const option = [...select.options].find((option) => option.value === value);
  if (option) option.selected = true;
}

/** @param {HTMLFormElement} form */
export function startPlayground(form) {
  const message = find("#message", HTMLTextAreaElement);
  const model = find("#model", HTMLSelectElement);
  const variant = find("#variant", HTMLSelectElement);
  const instructions = find("#instructions", HTMLTextAreaElement);
  const stream = find("#stream", HTMLInputElement);
  const send = find("#send", HTMLButtonElement);
  const stop = find("#stop", HTMLButtonElement);

  /** @type {Partial<Saved>} */
  const saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}");
  const chat = new Chat(find("#turns", HTMLElement), ask, saved.chat);

  function save() {
    /** @type {Saved} */
    const state = {
      chat: chat.record,
      model: model.value,
      variant: variant.value,
      instructions: instructions.value,
      stream: stream.checked,
      draft: message.value,
    };
    try {
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state));
    } catch {
      // The storage is full. An outdated conversation must not come back in place of this one.
      sessionStorage.removeItem(STORAGE_KEY);
    }
  }

  function listVariants() {
    /** @type {{ spec: string, label: string, selected: boolean }[]} */
    const variants = JSON.parse(model.selectedOptions[0]?.dataset.variants ?? "[]");
    variant.replaceChildren(...variants.map(({ spec, label, selected }) => new Option(label, spec, selected, selected)));
  }

  /** @param {string} question */
  async function ask(question) {
    if (chat.isBusy) return;
    send.disabled = true;
    stop.disabled = false;
    await chat.ask(question, { model: variant.value, instructions: instructions.value || null, stream: stream.checked });
    const hadFocus = [document.body, send, stop].some((element) => element === document.activeElement);
    send.disabled = false;
    stop.disabled = true;
    if (hadFocus) message.focus({ preventScroll: true });
    save();
  }

  choose(model, saved.model);
  listVariants();
  choose(variant, saved.variant);
  instructions.value = saved.instructions ?? "";
  stream.checked = saved.stream ?? true;
  message.value = saved.draft ?? "";

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const question = message.value;
    if (chat.isBusy || !question.trim()) return;
    message.value = "";
    void ask(question);
  });
  message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.isComposing) chat.stop();
  });
  // A stream that breaks while the page is being left would else be recorded as a failure.
  addEventListener("beforeunload", () => chat.stop());
  addEventListener("pagehide", save);
  stop.addEventListener("click", () => chat.stop());
  model.addEventListener("change", listVariants);
  find("#clear", HTMLButtonElement).addEventListener("click", () => {
    chat.clear();
    save();
    message.focus();
  });
}
