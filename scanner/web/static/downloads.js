// The download dialog. Files are fetched before they are saved, so that a refusal is shown and not saved.

import { request, scanPath, withQuery } from "./api.js";
import { $, element } from "./dom.js";
import { dismiss, notify, reporting } from "./notices.js";
import { regionOf, state } from "./state.js";

const dialog = $("download-dialog");
const fields = dialog.querySelector("form").elements;

export async function download(path) {
  notify("Preparing the file…", "warn");
  const response = await request(path, { limitMs: null });
  const name = response.headers.get("Content-Disposition").match(/filename(?:="|\*=utf-8'')([^"]+)/)[1];
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  dismiss();
}

function valueChoices({ exposures_ms, preview }, { sources }) {
  const several = !preview && Array.isArray(exposures_ms) && exposures_ms.length > 1;
  return [
    ...(sources.includes("restored") ? [["Restored", { source: "restored" }]] : []),
    ["Raw reflectance", { source: "measured" }],
    ...(several ? exposures_ms.map((exposure_ms) => [`Raw, ${exposure_ms} ms alone`, { exposure_ms }]) : []),
    ["Scene, counts/ms", { quantity: "scene" }],
    ["White, counts/ms", { quantity: "white" }],
  ];
}

function fileButton([label, part]) {
  const path = scanPath(state.scan.id, part);
  return element("button", { type: "button", onclick: reporting(() => download(path)) }, label);
}

$("open-download").onclick = () => {
  const { scan, views, box } = state;
  const files = [
    ...(views
      ? [
          ["Report", "/report.html"],
          ["Indices CSV", "/table.csv"],
        ]
      : []),
    ["raw.h5", "/files/raw.h5"],
  ];
  $("files").replaceChildren(...files.map(fileButton));
  $("export").hidden = $("download-cube").hidden = !views;
  if (views) {
    fields.values.replaceChildren(
      ...valueChoices(scan, views).map(([label, query]) => new Option(label, JSON.stringify(query))),
    );
    fields.region.replaceChildren(
      new Option("All", ""),
      ...(box ? [new Option("The chosen ones", regionOf(box))] : []),
    );
    fields.from_nm.placeholder = Math.floor(views.range_nm[0]);
    fields.to_nm.placeholder = Math.ceil(views.range_nm[1]);
  }
  dialog.showModal();
};

dialog.onsubmit = reporting(() => {
  const ends = [fields.from_nm, fields.to_nm];
  const query = {
    format: fields.format.value,
    ...JSON.parse(fields.values.value),
    region: fields.region.value,
    blank_flagged: fields.blank_flagged.value,
    bin_nm: fields.bin_nm.value,
    range_nm: ends.some((end) => end.value) ? ends.map((end) => end.value || end.placeholder) : null,
  };
  return download(withQuery(scanPath(state.scan.id, "/export"), query));
});
