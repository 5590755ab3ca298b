// Each module wires up its own part of index.html.

import "./status.js";
import "./white.js";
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
