// Take a white or a dark, and tell how it went. The guide shows its progress.

import { get, send } from "./api.js";
import { $, say } from "./dom.js";
import { chosenGrid, chosenWhite } from "./form.js";
import { dismiss, notify, reporting } from "./notices.js";
import { activeScan, refreshRig, waitingScan } from "./rig.js";
import { on, state } from "./state.js";
import { recall, remember } from "./storage.js";
import { called } from "./words.js";

const KIND_NEEDED = { hand_white: "hand", closing_white: "hand", target_white: "target" };
const HINTS = {
  panel: "The white panel stands in the field of view.",
  hand: "Hold the panel in front of the prisms now.",
  target: "A white target fills the grid set under New scan.",
  dark: "Cap the lens first.",
};
const AFTERWARDS = {
  panel: "The white is stored.",
  hand: "The white is stored. Take it away.",
  target: "The white is stored. Take the target away.",
  dark: "The dark is stored. Take the cap off.",
};

const dialog = $("white-dialog");
const kinds = dialog.querySelector("form").elements.kind;
let followedId = recall("tab", "reference"); // so that a reload does not lose its outcome

export const openReference = () => state.queue.references.find(({ scheduled }) => !scheduled);

function follow(id) {
  followedId = id;
  remember("tab", "reference", id);
}

export async function takeReference(order) {
  dismiss();
  follow((await send("POST", "white", order)).id);
  await refreshRig();
}

export async function cancelReference({ id }) {
  await send("POST", `white/${id}/cancel`);
  await refreshRig();
}

async function tellOutcome(id) {
  const lost = { state: "failed", message: "The reference was interrupted. Take it again." };
  const reference = await get(`white/${id}`).catch((error) => (error.status === 404 ? lost : null));
  if (id !== followedId || !reference || ["queued", "running"].includes(reference.state)) return;
  follow(null);
  if (reference.state !== "done") notify(reference.message || "No reference was taken.", "bad");
  else if (waitingScan()?.need !== "white_away") notify(AFTERWARDS[reference.kind], "step");
}

// All but the panel cover the scanner, which would spoil a scan that is under way.
function showDialog() {
  const scan = activeScan();
  const mustWait = (kind) => Boolean(scan) && kind !== "panel";
  for (const { value, parentElement } of kinds)
    say(parentElement.querySelector("small"), mustWait(value) ? "Not while a scan runs." : HINTS[value]);
  const advice = "Cover nothing until it ends, or pause it first.";
  say($("white-wait"), scan && `Wait: ${called(scan)} is being scanned. ${advice}`);
  $("take-white").disabled = mustWait(kinds.value);
  $("take-white").textContent = scan && !mustWait(kinds.value) ? "Take it afterwards" : "Take it now";
}

on(["queue"], () => {
  const reference = openReference();
  $("open-white").disabled = Boolean(reference);
  if (reference) follow(reference.id);
  else if (followedId) tellOutcome(followedId);
  showDialog();
});

$("open-white").onclick = () => {
  kinds.value = KIND_NEEDED[waitingScan()?.need] ?? chosenWhite();
  showDialog();
  dialog.showModal();
};
dialog.onchange = showDialog;
dialog.onsubmit = reporting(() =>
  takeReference({ kind: kinds.value, ...(kinds.value === "target" && chosenGrid()) }),
);
