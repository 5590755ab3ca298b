// Pausing, resuming and cancelling a scan. None of them lets the next plot start unannounced.

import { noAnswer, scanPath, send, withQuery } from "./api.js";
import { ask } from "./notices.js";
import { refreshRig, scanAfter } from "./rig.js";
import { change, state } from "./state.js";
import { called } from "./words.js";

async function tell({ id }, action, hold_queue = false) {
  const scan = await send("POST", withQuery(scanPath(id, `/${action}`), { hold_queue }));
  if (state.scan?.id === id) change({ scan });
  await refreshRig();
}

// Asked afresh, since a scan may have been queued a moment ago.
async function successor(scan) {
  await refreshRig();
  if (!state.connected) throw noAnswer();
  return scan.state === "running" && scanAfter(scan);
}

async function stop(scan, action, question, verb) {
  const next = await successor(scan);
  if (!next) {
    if (!question || (await ask(question, { stop: `${verb} the scan` }))) await tell(scan, action);
    return;
  }
  const warning = `${called(next)} will start as soon as this scan stops, unless you make it wait.`;
  const answers = { hold: `${verb}, and make the next wait`, start: `${verb}, and start the next` };
  const answer = await ask(`${question} ${warning}`.trim(), answers, action === "pause" ? "primary" : "danger");
  if (answer) await tell(scan, action, answer === "hold");
}

export const pause = (scan) => stop(scan, "pause", "", "Pause");

export function cancel(scan) {
  const question = `Cancel “${called(scan)}”? What was measured is kept, but it cannot be resumed.`;
  return stop(scan, "cancel", question, "Cancel");
}

// A scan ends within seconds of its closing white, before anyone can have moved the scanner.
export const resume = (scan) =>
  tell(scan, "resume", scan.white === "hand" && scan.pixels_done === scan.pixels_total);
