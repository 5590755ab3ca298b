// Change a scan's name, plot and notes.

import { scanPath, send } from "./api.js";
import { $ } from "./dom.js";
import { reporting } from "./notices.js";
import { change, state } from "./state.js";

const dialog = $("notes-dialog");
const fields = [...dialog.querySelectorAll("[name]")];
let opened;

$("open-notes").onclick = () => {
  opened = state.scan;
  for (const field of fields) field.value = opened[field.name];
  dialog.showModal();
};

// Only what was edited is sent, so a change made meanwhile on another device stays.
// The dialog closes only once that is saved.
dialog.onsubmit = reporting(async (event) => {
  event.preventDefault();
  const edited = fields
    .filter(({ name, value }) => value !== opened[name])
    .map(({ name, value }) => [name, value]);
  const scan = await send("PATCH", scanPath(opened.id), Object.fromEntries(edited));
  if (state.scan?.id === scan.id) change({ scan });
  dialog.close();
});
