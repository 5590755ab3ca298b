// The line under the pictures: which pixels are chosen, and scanning them closer.

import { $ } from "./dom.js";
import { aimAt } from "./order.js";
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
  $("scan-region").hidden = Boolean(scan?.points_deg);
  $("spectrum-csv").hidden = $("compare").hidden = !views;
  for (const button of $("choice").querySelectorAll("button")) button.disabled = !box;
});

$("scan-region").onclick = () => {
  const { top, bottom, left, right } = state.box;
  const { rows, cols, pitch_deg } = state.scan.plan;
  const [u, v] = state.scan.centre_deg ?? [0, 0];
  aimAt({
    centre_deg: [
      u + ((left + right - (cols - 1)) / 2) * pitch_deg,
      v - ((top + bottom - (rows - 1)) / 2) * pitch_deg,
    ],
    width_deg: (right - left + 1) * pitch_deg,
    height_deg: (bottom - top + 1) * pitch_deg,
  });
};
