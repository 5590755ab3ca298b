// Take a white or a dark, and tell how it went.

import { get, send } from "./api.js";
import { $ } from "./dom.js";
import { notify, reporting } from "./notices.js";
import { chosenGrid } from "./order.js";
import { sleep } from "./pace.js";
import { duration } from "./words.js";

const form = $("white-dialog").querySelector("form");
const button = $("open-white");
const idleText = button.textContent;
let capture = null;

async function take() {
  const kind = form.elements.kind.value;
  capture = await send("POST", "white", { kind, ...(kind === "target" && chosenGrid()) });
  try {
    while (["queued", "running"].includes(capture.state)) {
      const left =
        capture.state === "queued" ? "waiting" : capture.seconds_left && duration(capture.seconds_left);
      button.textContent = left ? `Cancel white (${left})` : "Cancel white";
      await sleep(300);
      capture = await get(`white/${capture.id}`);
    }
    if (capture.state === "done")
      notify(capture.message || `The ${kind === "dark" ? "dark" : "white"} is stored.`);
    if (capture.state === "failed") notify(capture.message, "bad");
  } finally {
    capture = null;
    button.textContent = idleText;
  }
}

button.onclick = reporting(() =>
  capture ? send("POST", `white/${capture.id}/cancel`) : $("white-dialog").showModal(),
);
form.onsubmit = reporting(take);
