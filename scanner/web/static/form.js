// What the form for a new scan holds, as an order for the daemon. It outlives a reload.

import { $, element, say } from "./dom.js";
import { refusalOf } from "./refusals.js";
import { gridOver } from "./region.js";
import { recall, remember } from "./storage.js";
import { joined } from "./words.js";

export const PRESETS = {
  preview: { label: "Preview", hint: "Whole field, to aim", order: { preview: true } },
  fastest: { label: "Fastest", hint: "3.8 ms, noisiest", order: { exposures_ms: [3.8] } },
  quick: { label: "Quick look", hint: "10 ms", order: { exposures_ms: [10] } },
  standard: { label: "Standard", hint: "50 ms", order: { exposures_ms: [50] } },
  training: { label: "Training set", hint: "10, 50 and 200 ms", order: { exposures_ms: [10, 50, 200] } },
};
// What belongs to one plot stays in its tab, so that no other tab or day inherits it.
const KEPT = {
  browser: ["preset", "rows", "cols", "exposures", "white", "site", "crop", "operator"],
  tab: ["name", "plot", "repeat"],
};

export const fields = $("order").elements;
let region = recall("tab", "region");

export const chosenGrid = () => ({ rows: Number(fields.rows.value), cols: Number(fields.cols.value) });
export const chosenWhite = () => fields.white.value;

function grid() {
  const { rows, cols } = chosenGrid();
  const isSound = [rows, cols].every((side) => Number.isInteger(side) && side > 0);
  return region && isSound ? gridOver(region, rows * cols) : { rows, cols };
}

// A comma between digits could be a decimal mark, so it is never guessed at.
function exposures(text) {
  if (text.toLowerCase() === "auto") return "auto";
  const numbers = text.split(/[,;]?\s+|;/).map(Number);
  if (numbers.every((number) => number > 0)) return numbers;
  throw refusalOf("exposures_ms", "list_of_numbers");
}

export function orderFor(preset) {
  const labels = ["name", "plot", "site", "crop", "operator", "white"].map((name) => [
    name,
    fields[name].value.trim(),
  ]);
  const order = { ...Object.fromEntries(labels), ...PRESETS[preset].order };
  if (order.preview) return order;
  const typed = fields.exposures.value.trim();
  if (typed) order.exposures_ms = exposures(typed);
  if (fields.repeat.validity.badInput) throw refusalOf("repeat"); // its value reads as empty
  if (fields.repeat.value) order.repeat = { every_s: 60 * fields.repeat.value };
  return { ...order, ...grid() };
}

export function setRegion(chosen) {
  region = chosen;
  if (region && fields.preset.value === "preview") fields.preset.value = "standard";
  keep();
}

// The next plot must not inherit this one's name, region or series.
export function clearAfter(order) {
  fields.name.value = fields.repeat.value = "";
  if (!order.preview) fields.plot.value = "";
  setRegion(null);
}

function showRegion() {
  $("zoom").hidden = !region || fields.preset.value === "preview";
  if (!region) return;
  const { rows, cols } = grid();
  const size = `${region.width_deg.toFixed(1)}° × ${region.height_deg.toFixed(1)}°`;
  const trimmed = region.isTrimmed ? ", trimmed to the prisms' reach" : "";
  say($("zoom-text"), `Region of ${size}${trimmed}, in ${rows} rows of ${cols}`);
}

// Settings that are kept but folded away would otherwise be used unseen.
function showSettings() {
  const { rows, cols, white, site, crop, operator, repeat } = fields;
  const isUsualGrid = [rows, cols].every(({ value, defaultValue }) => value === defaultValue);
  const settings = joined(
    !isUsualGrid && `${rows.value} × ${cols.value}`,
    white.selectedIndex > 0 && `White: ${white.selectedOptions[0].text.toLowerCase()}`,
    ...[site, crop, operator].map(({ value }) => value.trim()),
    repeat.value && `every ${repeat.value} min`,
  );
  say($("settings"), settings);
}

function keep() {
  for (const [scope, names] of Object.entries(KEPT))
    remember(scope, "form", Object.fromEntries(names.map((name) => [name, fields[name].value])));
  remember("tab", "region", region);
  showRegion();
  showSettings();
}

for (const [value, { label }] of Object.entries(PRESETS)) {
  const radio = element("input", { type: "radio", name: "preset", value, checked: value === "standard" });
  const words = element("span", {}, element("b", {}, label), element("small", {}));
  $("presets").append(
    element("label", { className: "option", id: `preset-${value}` }, radio, words, element("output", {})),
  );
}
for (const [scope, names] of Object.entries(KEPT)) {
  const kept = recall(scope, "form") ?? {};
  for (const name of names) fields[name].value = kept[name] ?? fields[name].value;
}
showRegion();
showSettings();
$("order").oninput = keep;
