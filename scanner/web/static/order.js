// Starting the scan in the form: each preset's expected time, a refusal, and the start itself.

import { send } from "./api.js";
import { $, say } from "./dom.js";
import { clearAfter, fields, orderFor, PRESETS, setRegion } from "./form.js";
import { openScan, showTab } from "./navigation.js";
import { oneAtATime, sleep } from "./pace.js";
import { plainWords, refusedInput } from "./refusals.js";
import { refreshRig } from "./rig.js";
import { on, onReconnect, state } from "./state.js";
import { recall, remember } from "./storage.js";
import { duration } from "./words.js";

const DOUBLE_PRESS_MS = 1000;

const form = $("order");
// An order whose answer was lost, and the key that keeps it from starting twice.
let retry = recall("tab", "retry");

export function aimAt(region) {
  setRegion(region);
  showTab("new");
  $("start").focus({ preventScroll: true });
  estimate();
}

function showRefusal(error) {
  const input = error && refusedInput(error);
  say($("refusal"), error && plainWords(error));
  for (const field of fields) field.ariaInvalid = field.name === input ? "true" : null;
  if (input) fields[input].closest("details").open = true;
}

async function estimateOne(preset) {
  const option = $(`preset-${preset}`);
  const typed = preset !== "preview" && fields.exposures.value.trim();
  option.querySelector("small").textContent = typed ? `Exposures: ${typed}` : PRESETS[preset].hint;
  try {
    const plan = await send("POST", "scans/estimate", orderFor(preset));
    option.querySelector("output").value = duration(plan.expected_s);
    return null;
  } catch (error) {
    option.querySelector("output").value = "–";
    return error.isLost ? null : error; // the header tells of a lost connection
  }
}

let failedStart = null; // it stays in view until the form is changed or sent again

const estimate = oneAtATime(async () => {
  const refusals = {};
  for (const preset of Object.keys(PRESETS)) refusals[preset] = await estimateOne(preset);
  showRefusal(failedStart ?? refusals[fields.preset.value]);
});

function setRetry(value) {
  retry = value;
  remember("tab", "retry", retry);
}

async function submit() {
  const order = orderFor(fields.preset.value);
  const text = JSON.stringify(order);
  if (retry?.text !== text) setRetry({ text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  const { id } = await send("POST", "scans", order, { "Idempotency-Key": retry.key });
  setRetry(null);
  clearAfter(order);
  openScan(id);
  refreshRig();
  estimate();
}

async function start(event) {
  event.preventDefault();
  showRefusal((failedStart = null));
  Object.assign($("start"), { disabled: true, textContent: "Starting…" });
  try {
    await submit();
    await sleep(DOUBLE_PRESS_MS); // a second press would start the form that has just been cleared
  } catch (error) {
    const unsure = "No answer came. Press Start scan again: the scan will not start twice.";
    showRefusal((failedStart = error.isLost ? new Error(unsure) : error));
    fields[refusedInput(error)]?.scrollIntoView({ block: "center" });
  } finally {
    Object.assign($("start"), { disabled: false, textContent: "Start scan" });
  }
}

form.onchange = (event) => {
  if (event.target.hasAttribute("maxlength")) return; // labels change no plan
  failedStart = null;
  estimate();
};
form.onsubmit = start;
$("unzoom").onclick = () => aimAt(null);
onReconnect(estimate);

// The times depend on what the rig can do.
let canStream = true;
on(["health"], () => {
  if (canStream !== state.health.devices.can_stream) estimate();
  canStream = state.health.devices.can_stream;
});
