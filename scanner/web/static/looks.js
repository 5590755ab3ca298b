// The results as pictures: raw beside restored, on one colour scale.

import { get, request, scanPath, withQuery } from "./api.js";
import { $, element, say, whileBusy } from "./dom.js";
import { reporting } from "./notices.js";
import { oneAtATime } from "./pace.js";
import { bitmapOf, Picture } from "./picture.js";
import { on, onReconnect, regionOf, state } from "./state.js";
import { rounded } from "./words.js";

const pictures = { measured: new Picture($("measured")), restored: new Picture($("restored")) };

const captions = Object.values(pictures).map(({ figure }) => figure.querySelector("b"));

const chosenView = () => state.views.views.find((view) => view.name === $("view").value);

function viewPath(part, source, more) {
  const { name, kind } = chosenView();
  const band = name === "band" && { nm: $("band").value, width_nm: $("width").value };
  const colour = kind === "colour" && { brightness: 2 ** $("brightness").value };
  return withQuery(scanPath(state.scan.id, `/${part}/${name}`), { source, ...band, ...colour, ...more });
}

function offerViews({ views }) {
  const earlier = $("view").value;
  const options = (kinds) =>
    views.filter(({ kind }) => kinds.includes(kind)).map(({ title, name }) => new Option(title, name));
  $("view").replaceChildren(
    ...options(["colour", "band", "mask", "score"]),
    element("optgroup", { label: "Indices" }, ...options(["index"])),
  );
  if (views.some(({ name }) => name === earlier)) $("view").value = earlier;
}

function fitBand([low, high]) {
  const half = $("width").value / 2;
  Object.assign($("band"), { min: Math.ceil(low + half), max: Math.floor(high - half) });
}

function showControls() {
  const { kind } = chosenView();
  $("band-control").hidden = kind !== "band";
  $("brightness-control").hidden = kind !== "colour";
  fitBand(state.views.range_nm);
  $("band-text").value = `${$("band").value} nm`;
}

function showScale(header) {
  $("scale").classList.toggle("unused", !header);
  if (!header) return;
  const [low, high] = header.split(",").map(Number);
  const ticks = { low: ["≤ ", low], middle: ["", (low + high) / 2], high: ["≥ ", high] };
  for (const [name, [sign, value]] of Object.entries(ticks))
    $(`scale-${name}`).textContent = sign + rounded(value, (high - low) / 2);
}

const draw = oneAtATime(
  reporting(async () => {
    const { views } = state;
    if (!views) return;
    const { meaning } = chosenView();
    try {
      const asked = views.sources.map((source) => request(viewPath("pictures", source)));
      const responses = await whileBusy($("pictures"), Promise.all(asked));
      const bitmaps = await Promise.all(responses.map(bitmapOf));
      if (views !== state.views) return;
      views.sources.forEach((source, index) => pictures[source].draw(bitmaps[index]));
      showScale(responses[0].headers.get("X-Scale"));
      say($("meaning"), meaning);
    } catch (error) {
      if (views !== state.views) return;
      // Cleared, or the last view would pass for this one.
      for (const picture of Object.values(pictures)) picture.clear();
      showScale(null);
      say($("meaning"), error.message);
    }
  }),
);

function reading({ mean, mean_noise: noise }) {
  if (mean === null) return "no value";
  return noise ? `${rounded(mean, noise)} ± ${rounded(noise, noise)}` : rounded(mean, 0);
}

const readOut = oneAtATime(
  reporting(async () => {
    const { views, box } = state;
    let texts = [];
    try {
      if (!views || !box || !["band", "index"].includes(chosenView().kind)) return;
      const region = regionOf(box);
      const maps = await Promise.all(
        views.sources.map((source) => get(viewPath("maps", source, { region }))),
      );
      if (views === state.views) texts = maps.map(reading);
    } finally {
      captions.forEach((caption, index) => (caption.textContent = texts[index] ?? ""));
    }
  }),
);

async function look() {
  if (state.views) showControls();
  for (const caption of captions) caption.textContent &&= "…";
  await draw();
  await readOut();
}

on(["views"], () => {
  const { views } = state;
  $("looks").hidden = !views;
  $("scale").hidden = !views;
  showScale(null);
  for (const [source, picture] of Object.entries(pictures)) {
    picture.figure.hidden = !views?.sources.includes(source);
    if (views) picture.clear();
  }
  if (!views) return;
  $("restored").title = `Restored by ${views.model}`;
  offerViews(views);
  look();
});
on(["box"], readOut);
$("looks").oninput = look;
onReconnect(() => {
  const bar = $("colour-bar");
  if (bar.complete && !bar.naturalWidth) bar.setAttribute("src", bar.getAttribute("src"));
  look();
});
