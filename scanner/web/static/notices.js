// Short messages, and the question before anything that cannot be undone.

import { $ } from "./dom.js";

const SHOWN_MS = { good: 4000, bad: 15_000, warn: 600_000 };
let timer;

export function notify(text, tone = "good") {
  const toast = Object.assign($("toast"), {
    textContent: text,
    className: `banner ${tone}`,
    onclick: dismiss,
  });
  dismiss();
  toast.showPopover(); // opened anew, to lie above any open dialog
  timer = setTimeout(dismiss, SHOWN_MS[tone]);
}

export function dismiss() {
  clearTimeout(timer);
  $("toast").togglePopover(false);
}

export const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    notify(error.message, "bad");
  }
};

export function agrees(question, verb) {
  const dialog = $("question");
  $("question-text").textContent = question;
  $("agree").textContent = verb;
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
