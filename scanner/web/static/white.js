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

function progress({ state, seconds_left }) {
  if (state === "queued") return "The reference will be taken as soon as the rig is free.";
  return seconds_left ? `Taking the reference: ${duration(seconds_left)} left.` : "Taking the reference…";
}

async function take() {
  const kind = form.elements.kind.value;
  capture = await send("POST", "white", { kind, ...(kind === "target" && chosenGrid()) });
  try {
    while (["queued", "running"].includes(capture.state)) {
      button.textContent = "Cancel white";
      notify(progress(capture), "warn");
      await sleep(300);
      capture = await get(`white/${capture.id}`);
    }
    if (capture.state === "done") notify(capture.message || "The reference is stored.");
    else notify(capture.message || "No reference was taken.", "bad");
  } finally {
    capture = null;
    button.textContent = idleText;
  }
}

button.onclick = reporting(() =>
  capture ? send("POST", `white/${capture.id}/cancel`) : $("white-dialog").showModal(),
);
form.onsubmit = reporting(take);
