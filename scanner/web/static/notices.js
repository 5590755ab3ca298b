// Short messages, and the question before anything that cannot be undone.

import { $, element } from "./dom.js";
import { plainWords } from "./refusals.js";

const SHOWN_MS = { good: 4000, step: 15_000, bad: 15_000, warn: 600_000 };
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

// An instruction must not outlast its moment: the next one may say the opposite.
export function withdrawStep() {
  if ($("toast").classList.contains("step")) dismiss();
}

export const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    notify(plainWords(error), "bad");
  }
};

// Resolves to the key of the answer that was pressed, or to "". The first answer is the advised one.
export function ask(question, answers, tone = "danger") {
  const dialog = $("question");
  $("question-text").textContent = question;
  $("answers").replaceChildren(
    ...Object.entries(answers).map(([value, words], index) =>
      element("button", { value, className: index ? "" : tone }, words),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}
