// The header: devices, light, last white and disk.

import { poll } from "./api.js";
import { $, say } from "./dom.js";
import { repeat } from "./pace.js";
import { duration } from "./words.js";

const DEVICES = {
  connecting: ["Connecting…", "warn"],
  ready: ["Rig ready", "good"],
  busy: ["Rig busy", "good"],
  missing: ["Rig missing", "bad"],
};
const NOTABLE_LIGHT_CHANGE = 0.1;
const LOW_DISK_GB = 2;

function chip(id, text, tone = "") {
  say($(id), text);
  $(id).className = tone;
}

function show(health) {
  const { devices, light, last_white: white, last_white_stale: stale } = health;
  const [words, tone] = DEVICES[devices.state];
  chip("devices", health.simulated ? `${words} (simulated)` : words, tone);
  $("devices").title = devices.spectrometer ?? "";
  if (light !== null) {
    chip(
      "light",
      `Light ${percent(light)} of start`,
      Math.abs(light - 1) > NOTABLE_LIGHT_CHANGE ? "warn" : "good",
    );
  } else {
    chip(
      "light",
      white ? `Light ${percent(white.peak_share)} in ${Math.round(white.exposure_ms)} ms` : "Light unknown",
    );
  }
  if (white)
    chip(
      "white",
      `White ${duration(health.last_white_age_s)} old${stale ? ", stale" : ""}`,
      stale ? "warn" : "",
    );
  else chip("white", "No stored white");
  const freeGb = health.disk_free_bytes / 1e9;
  const low = freeGb < LOW_DISK_GB;
  chip("disk", `${freeGb.toFixed(low ? 1 : 0)} GB free`, low ? "bad" : "laptop-only");
  const workerTrouble =
    health.worker === "down" ? "Restoration is down. Scans are still measured and kept." : "";
  say($("trouble"), devices.state === "missing" ? devices.message : workerTrouble);
}

const percent = (share) => `${Math.round(100 * share)}%`;

function showLost(error) {
  chip("devices", "No connection", "bad");
  for (const id of ["light", "white", "disk"]) chip(id, "");
  say($("trouble"), `${error.message} What is shown below may be out of date.`);
}

repeat(
  () =>
    poll("health")
      .then((response) => response.json())
      .then(show, showLost),
  1000,
);
