// The banner under the header: what the rig needs of the user now, whichever scan or tab is open.

import { resume } from "./commands.js";
import { $, say } from "./dom.js";
import { pointTo } from "./navigation.js";
import { reporting, withdrawStep } from "./notices.js";
import { activeScan, waitingScan } from "./rig.js";
import { on, state } from "./state.js";
import { cancelReference, openReference, takeReference } from "./white.js";
import { called, duration } from "./words.js";

const HOLD = "Hold the white close in front of the scanner, lit as the crop is";
const FILL = "Let the white target fill the view";
const KEEP_STILL = "Keep the white in front of the scanner.";
const STAY = "Keep the white away, and leave the scanner where it is.";
const CAPTURING = {
  hand: KEEP_STILL,
  target: "Keep the target in front of the scanner.",
  dark: "Keep the lens capped.",
  panel: "Reading the panel.",
};
// The words after the scan's name, by its `need`.
const NEEDS = {
  hand_white: "needs a white held by hand.",
  target_white: "needs a white of the full-field target.",
  closing_white: "needs its closing white.",
  white_away: "waits for the white to go.",
  next_plot: "is next, and waits for you.",
};

// A step is {scan, headline, advice, reason, take, resume, cancel}. The last three offer a button each.
function referenceStep(reference, busyWith) {
  const cancel = () => cancelReference(reference);
  if (reference.state === "queued" && busyWith?.state === "running") {
    const advice = "Wait, and hold nothing in front. The reference is taken when this scan ends.";
    return { scan: busyWith, headline: "is being scanned.", advice, cancel };
  }
  const left = reference.seconds_left ? `: ${duration(reference.seconds_left)} left.` : "…";
  return { headline: CAPTURING[reference.kind], advice: `Taking the reference${left}`, cancel };
}

function runningStep(scan) {
  if (scan.phase === "take the white away")
    return { scan, headline: NEEDS.white_away, advice: "Take the white away now." };
  if (scan.white === "hand" && scan.phase === "checking itself")
    return { scan, headline: "is checking itself.", advice: STAY };
  if (scan.need === "closing_white" || scan.phase === "hold the white")
    return { scan, headline: "is reading the white.", advice: KEEP_STILL };
  return null;
}

function whatFollows(scan) {
  const next = state.queue.scans.find(({ held_by }) => held_by === scan.id);
  if (!next) return "";
  const isHeld = scan.white === "hand"; // by the resume that takes the closing white
  return `${called(next)} is next, and ${isHeld ? "will wait for you" : "starts when this scan ends"}.`;
}

function waitingStep(scan) {
  const step = { scan, headline: NEEDS[scan.need] ?? "waits for you.", resume: () => resume(scan) };
  const { rows, cols } = scan.plan;
  const [advice, order] =
    {
      hand_white: [`${HOLD}. Then press Read the white.`, { kind: "hand" }],
      target_white: [`${FILL}. Then press Read the white.`, { kind: "target", rows, cols }],
    }[scan.need] ?? [];
  if (order) return { ...step, advice, reason: scan.message, take: () => takeReference(order) };
  return { ...step, advice: scan.message, reason: whatFollows(scan) };
}

function currentStep() {
  const [reference, active, waiting] = [openReference(), activeScan(), waitingScan()];
  if (reference) return referenceStep(reference, active);
  if (active) return runningStep(active);
  return waiting ? waitingStep(waiting) : null;
}

// Whether the banner holds this scan's message and its Resume button.
export const isGuided = ({ id }) => state.connected && currentStep()?.resume && currentStep().scan.id === id;

let shownMoment = "";
on(["queue", "connected"], () => {
  const step = (state.connected && currentStep()) || {};
  const moment = [step.scan?.id, step.headline, activeScan()?.id].join();
  if (moment !== shownMoment) withdrawStep();
  shownMoment = moment;
  $("guide").hidden = !step.headline;
  pointTo($("guide-scan"), step.scan);
  for (const part of ["headline", "advice", "reason"]) say($(`guide-${part}`), step[part]);
  for (const action of ["take", "resume", "cancel"])
    Object.assign($(`guide-${action}`), { hidden: !step[action], onclick: reporting(step[action]) });
  if (step.resume) say($("guide-resume"), `Resume ${called(step.scan)}`); // another scan may be open below
  $("guide-resume").classList.toggle("primary", !step.take);
});
