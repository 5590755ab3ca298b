// Each module wires up its own part of index.html.

import "./status.js";
import "./white.js";
import "./guide.js";
import "./order.js";
import "./list.js";
import "./scan.js";
import "./notes.js";
import "./live.js";
import "./results.js";
import "./looks.js";
import "./choice.js";
import "./spectrum.js";
import "./downloads.js";

for (const button of document.querySelectorAll("[data-close]"))
  button.onclick = () => button.closest("dialog").close();

// By a double-click's second half, the button under it may have come to mean the next step.
function dropSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button") || event.target.closest("#pages")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", dropSecondClick, { capture: true });
