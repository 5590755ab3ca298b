// The header: devices, light, last white and disk.

import { $, say } from "./dom.js";
import { activeScan } from "./rig.js";
import { on, state } from "./state.js";
import { duration } from "./words.js";

const DEVICES = {
  connecting: ["Connecting…", "warn"],
  ready: ["Rig ready", "good"],
  busy: ["Rig busy", "good"],
  missing: ["Rig missing", "bad"],
};
const WHITES = { panel: "Panel white", hand: "Hand white", target: "Target white" };
const LOST = "The scanner's computer does not answer, so this page may be out of date. It keeps trying.";
const NOTABLE_LIGHT_CHANGE = 0.1;
const LOW_DISK_GB = 2;

const percent = (share) => `${Math.round(100 * share)}%`;

function chip(id, text, tone = "") {
  say($(id), text);
  $(id).className = tone;
}

function rigWords({ devices, waiting }) {
  if (devices.state !== "ready") return DEVICES[devices.state];
  if (activeScan()) return DEVICES.busy;
  if (waiting) return ["Waiting for you", "warn"];
  const paused = state.queue.scans.filter((scan) => scan.state === "paused").length;
  return paused ? [`Rig ready, ${paused} paused`, "warn"] : DEVICES.ready;
}

function lightWords({ light, last_white: white }) {
  if (light !== null) {
    return [`Light ${percent(light)} of start`, Math.abs(light - 1) > NOTABLE_LIGHT_CHANGE ? "warn" : "good"];
  }
  if (!white) return ["Light unknown"];
  return [`Light ${percent(white.peak_share)} in ${Math.round(white.exposure_ms)} ms`];
}

function whiteWords({ last_white: white, last_white_age_s: age_s, last_white_stale: stale }) {
  if (!white) return ["No stored white"];
  const [kind, age] = [WHITES[white.kind], `${duration(age_s)} old`];
  return stale ? [`${kind} stale: ${age}`, "warn"] : [`${kind} ${age}`];
}

function diskWords({ disk_free_bytes }) {
  const gb = disk_free_bytes / 1e9;
  return gb < LOW_DISK_GB
    ? [`${gb.toFixed(1)} GB free`, "bad"]
    : [`${Math.round(gb)} GB free`, "laptop-only"];
}

function trouble({ devices, message }) {
  return message || (devices.pointing_check?.passed === false ? devices.pointing_check.message : "");
}

function show(health) {
  const [words, tone] = rigWords(health);
  chip("devices", health.simulated ? `${words} (simulated)` : words, tone);
  $("devices").title = health.devices.spectrometer ?? "";
  chip("light", ...lightWords(health));
  chip("white", ...whiteWords(health));
  chip("disk", ...diskWords(health));
  say($("trouble"), trouble(health));
}

function showLost() {
  chip("devices", "No connection", "bad");
  for (const id of ["light", "white", "disk"]) chip(id, "");
  say($("trouble"), LOST);
}

on(["health", "connected"], () => (state.connected ? show(state.health) : showLost()));
