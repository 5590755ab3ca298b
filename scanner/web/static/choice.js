// The line under the pictures: which pixels are chosen, and scanning them closer.

import { send } from "./api.js";
import { $ } from "./dom.js";
import { reporting } from "./notices.js";
import { aimAt } from "./order.js";
import { regionOfBox, withinReach } from "./region.js";
import { isOnePixel, on, state } from "./state.js";

function describe(box, hasResults) {
  if (!box)
    return hasResults ? "Click a pixel or drag a box for its spectrum." : "Drag a box to scan that region.";
  if (isOnePixel(box)) return `Row ${box.top}, column ${box.left}`;
  return `Rows ${box.top}–${box.bottom}, columns ${box.left}–${box.right}`;
}

on(["scan", "views", "box"], () => {
  const { scan, views, box } = state;
  $("choice-text").textContent = describe(box, views);
  $("choice").classList.toggle("made", Boolean(box));
  $("scan-region").hidden = Boolean(scan?.points_deg);
  $("spectrum-csv").hidden = $("compare").hidden = !views;
  for (const button of $("choice").querySelectorAll("button")) button.disabled = !box;
});

$("scan-region").onclick = reporting(async () => {
  const drawn = regionOfBox(state.box, state.scan);
  const { reach_deg } = await send("POST", "scans/estimate", { preview: true }); // of the rig as it is now
  const region = withinReach(drawn, reach_deg);
  if (!region) throw new Error("That box lies beyond the prisms' reach. Draw one nearer the middle.");
  aimAt(region);
});
