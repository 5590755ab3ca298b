// The header: devices, light, last white and disk.

import { poll } from "./api.js";
import { $, say } from "./dom.js";
import { repeat } from "./pace.js";
import { change, state } from "./state.js";
import { duration } from "./words.js";

const DEVICES = {
  connecting: ["Connecting…", "warn"],
  ready: ["Rig ready", "good"],
  busy: ["Rig busy", "good"],
  missing: ["Rig missing", "bad"],
};
const NOTABLE_LIGHT_CHANGE = 0.1;
const LOW_DISK_GB = 2;

const percent = (share) => `${Math.round(100 * share)}%`;

function chip(id, text, tone = "") {
  say($(id), text);
  $(id).className = tone;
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
  return stale ? [`White stale: ${duration(age_s)} old`, "warn"] : [`White ${duration(age_s)} old`];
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
  const [words, tone] = DEVICES[health.devices.state];
  chip("devices", health.simulated ? `${words} (simulated)` : words, tone);
  $("devices").title = health.devices.spectrometer ?? "";
  chip("light", ...lightWords(health));
  chip("white", ...whiteWords(health));
  chip("disk", ...diskWords(health));
  say($("trouble"), trouble(health));
  return tone === "good";
}

function showLost(error) {
  chip("devices", "No connection", "bad");
  for (const id of ["light", "white", "disk"]) chip(id, "");
  say($("trouble"), `${error.message} What is shown below may be out of date.`);
  return false;
}

repeat(async () => {
  const health = poll("health").then((response) => response.json());
  const rigIsUp = await health.then(show, showLost);
  if (rigIsUp !== state.rigIsUp) change({ rigIsUp });
}, 1000);
