// The form that starts a scan, with each preset's expected time.

import { send } from "./api.js";
import { $, element, say } from "./dom.js";
import { openScan, showTab } from "./navigation.js";
import { reporting } from "./notices.js";
import { oneAtATime } from "./pace.js";
import { on } from "./state.js";
import { duration } from "./words.js";

const PRESETS = {
  preview: { label: "Preview", hint: "Whole field, to aim", order: { preview: true } },
  fastest: { label: "Fastest", hint: "3.8 ms, noisiest", order: { exposures_ms: [3.8] } },
  quick: { label: "Quick look", hint: "10 ms", order: { exposures_ms: [10] } },
  standard: { label: "Standard", hint: "50 ms", order: { exposures_ms: [50] } },
  training: { label: "Training set", hint: "10, 50 and 200 ms", order: { exposures_ms: [10, 50, 200] } },
};
const FINEST_PITCH_DEG = 0.02; // the finest that can be swept

const form = $("order");
const fields = form.elements;
let zoom = null; // {centre_deg, width_deg, height_deg}
let retry = null; // an order whose answer was lost, and the key that keeps it from starting twice

export const chosenGrid = () => ({ rows: Number(fields.rows.value), cols: Number(fields.cols.value) });

export function aimAt(region) {
  zoom = region;
  if (zoom && fields.preset.value === "preview") fields.preset.value = "standard";
  showTab("new");
  $("start").focus();
  estimate();
}

// The form's number of pixels, spread over the region.
function zoomedGrid() {
  const { rows, cols } = chosenGrid();
  const pitch = Math.max(Math.sqrt((zoom.width_deg * zoom.height_deg) / (rows * cols)), FINEST_PITCH_DEG);
  const pitch_deg = Number(pitch.toPrecision(3));
  const cells = (deg) => Math.max(Math.round(deg / pitch_deg), 1);
  return {
    rows: cells(zoom.height_deg),
    cols: cells(zoom.width_deg),
    pitch_deg,
    centre_deg: zoom.centre_deg,
  };
}

// A comma between digits could be a decimal mark, so it is never guessed at.
function exposures(text) {
  if (text.toLowerCase() === "auto") return "auto";
  const numbers = text.split(/[,;]?\s+|;/).map(Number);
  if (numbers.every((number) => number > 0)) return numbers;
  throw new Error("Give exposures with spaces and decimal points, as in 7.5 50 200, or auto.");
}

function orderFor(preset) {
  const labels = ["name", "plot", "site", "crop", "operator", "white"].map((name) => [
    name,
    fields[name].value.trim(),
  ]);
  const order = { ...Object.fromEntries(labels), ...PRESETS[preset].order };
  if (order.preview) return order;
  const typed = fields.exposures.value.trim();
  if (typed) order.exposures_ms = exposures(typed);
  if (fields.repeat.value) order.repeat = { every_s: 60 * fields.repeat.value };
  return { ...order, ...(zoom ? zoomedGrid() : chosenGrid()) };
}

async function estimateOne(preset) {
  const option = $(`preset-${preset}`);
  const typed = preset !== "preview" && fields.exposures.value.trim();
  option.querySelector("small").textContent = typed ? `Exposures: ${typed}` : PRESETS[preset].hint;
  try {
    const plan = await send("POST", "scans/estimate", orderFor(preset));
    option.querySelector("output").value = duration(plan.expected_s);
    return "";
  } catch (error) {
    option.querySelector("output").value = "–";
    return error.message;
  }
}

const estimate = oneAtATime(async () => {
  $("zoom").hidden = !zoom || fields.preset.value === "preview";
  if (zoom) {
    const { rows, cols } = zoomedGrid();
    $("zoom-text").textContent =
      `Region of ${zoom.width_deg.toFixed(1)}° × ${zoom.height_deg.toFixed(1)}°, in ${rows} rows of ${cols}`;
  }
  const refusals = {};
  for (const preset of Object.keys(PRESETS)) refusals[preset] = await estimateOne(preset);
  say($("refusal"), refusals[fields.preset.value]);
});

async function start(event) {
  event.preventDefault();
  const order = orderFor(fields.preset.value);
  const text = JSON.stringify(order);
  if (retry?.text !== text) retry = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  $("start").disabled = true;
  try {
    openScan((await send("POST", "scans", order, { "Idempotency-Key": retry.key })).id);
  } finally {
    $("start").disabled = false;
  }
  retry = null;
  // The next plot must not inherit this one's name, region or series.
  fields.name.value = fields.repeat.value = "";
  if (!order.preview) fields.plot.value = "";
  zoom = null;
  estimate();
}

for (const [value, { label }] of Object.entries(PRESETS)) {
  const radio = element("input", { type: "radio", name: "preset", value, checked: value === "standard" });
  const words = element("span", {}, element("b", {}, label), element("small", {}));
  $("presets").append(
    element("label", { className: "option", id: `preset-${value}` }, radio, words, element("output", {})),
  );
}
form.onchange = (event) => !event.target.hasAttribute("maxlength") && estimate(); // labels change no plan
form.onsubmit = reporting(start);
$("unzoom").onclick = () => aimAt(null);
on(["rigIsUp"], estimate); // the times depend on what the rig can do
