// The spectrum of the chosen pixels, and its comparison with a point spectrometer's.

import { get, request, scanPath, withQuery } from "./api.js";
import { drawChart } from "./chart.js";
import { $, element, whileBusy } from "./dom.js";
import { download } from "./downloads.js";
import { reporting } from "./notices.js";
import { oneAtATime } from "./pace.js";
import { isOnePixel, on, onReconnect, regionOf, state } from "./state.js";

const BIN_NM = 3; // single channels would bury the chart in noise
let curves = [];

const spectrumPath = (part, query) =>
  withQuery(scanPath(state.scan.id, part), { region: regionOf(state.box), ...query });

function show(shown) {
  curves = shown;
  $("spectrum").hidden = !state.views; // its room is kept, so that a first click moves nothing
  $("bins").textContent = curves.length ? `${BIN_NM} nm bins, shaded ± 1σ` : "";
  $("legend").replaceChildren(
    ...curves.map(({ name, label }) => element("span", { className: name }, label)),
  );
  drawChart($("chart"), curves);
}

function labelOf(source, spectrum, box) {
  const name = source === "measured" ? "Raw" : `Restored (${state.views.model})`;
  const pixels = Math.max(...spectrum.pixels);
  if (!pixels) return `${name}: left out (${spectrum.flags.join(", ").replaceAll("_", " ")})`;
  return isOnePixel(box) ? name : `${name}, mean of ${pixels} pixels`;
}

const load = oneAtATime(
  reporting(async () => {
    const { views, box } = state;
    let loaded = [];
    try {
      if (!views || !box) return;
      const asked = views.sources.map((source) => get(spectrumPath("/spectrum", { source, bin_nm: BIN_NM })));
      const spectra = await whileBusy($("spectrum"), Promise.all(asked));
      if (views !== state.views) return;
      loaded = views.sources.map((name, index) => ({
        ...spectra[index],
        name,
        label: labelOf(name, spectra[index], box),
      }));
    } finally {
      show(loaded);
    }
  }),
);

async function compare() {
  const [file] = $("reference").files;
  const { box } = state;
  const options = { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" } };
  const answer = request(spectrumPath("/compare"), options).finally(() => ($("reference").value = ""));
  const { nsad, bias, wavelengths_nm, reference } = await (await answer).json();
  if (box !== state.box) return;
  const label = `${file.name}: NSAD ${nsad.toFixed(4)}, bias ${bias.toFixed(4)}`;
  show([
    ...curves.filter(({ name }) => name !== "reference"),
    { name: "reference", label, wavelengths_nm, values: reference },
  ]);
}

on(["views", "box"], load);
onReconnect(() => curves.length || load());
new ResizeObserver(() => drawChart($("chart"), curves)).observe($("spectrum"));
$("spectrum-csv").onclick = reporting(() => download(spectrumPath("/spectrum.csv")));
$("compare").onclick = () => $("reference").click();
$("reference").onchange = reporting(compare);
