// The open scan: its record, its progress, its verdict and what can be done with it.

import { poll, scanPath, send } from "./api.js";
import { $, element, say } from "./dom.js";
import { openId, openScan } from "./navigation.js";
import { agrees, notify, reporting } from "./notices.js";
import { oneAtATime, repeat } from "./pace.js";
import { change, on, state } from "./state.js";
import { duration, joined, moment, standing, title } from "./words.js";

const BUSY_MS = 500;
const AT_REST_MS = 2000;
let askedAt = 0;

const isAtRest = (scan) => !["queued", "running"].includes(scan.state) && !scan.processing;
const isUnfinished = (scan) => ["queued", "running", "paused"].includes(scan.state);

const refresh = oneAtATime(async () => {
  const id = openId();
  askedAt = performance.now();
  if (state.scan?.id !== id) change({ scan: null, views: null, box: null });
  if (!id) return;
  try {
    const scan = await (await poll(scanPath(id))).json();
    if (id === openId() && JSON.stringify(scan) !== JSON.stringify(state.scan)) change({ scan });
  } catch (error) {
    if (error.status === 404 && id === openId()) openScan(null);
  }
});

function exposures(scan) {
  if (scan.preview) return "";
  return scan.exposures_ms === "auto" ? "automatic exposure" : `${scan.exposures_ms.join(", ")} ms`;
}

function showProgress(scan) {
  $("progress").hidden = scan.state === "done" && !scan.processing;
  $("state").textContent = scan.processing ? "Restoring" : standing(scan)[0];
  $("progress-text").textContent = joined(
    `${scan.pixels_done} of ${scan.pixels_total} pixels`,
    scan.state === "queued" && scan.due_at && `due ${moment(scan.due_at)}`,
    isUnfinished(scan) && scan.seconds_left && `${duration(scan.seconds_left)} left`,
    scan.phase,
  );
  Object.assign($("bar"), { max: scan.pixels_total, value: scan.pixels_done });
}

function restorationCheck({ raw, default: restored }) {
  if (!raw?.psnr_db || !restored?.psnr_db) return [];
  const [before, after] = [raw, restored].map(({ psnr_db }) => psnr_db.toFixed(1));
  return [
    `Against the longest exposure, the shortest has a PSNR of ${before} dB raw and ${after} dB restored.`,
  ];
}

function showVerdict({ verdict, comparison, processing }) {
  $("verdict").hidden = !verdict || processing;
  if (!verdict) return;
  $("verdict").className = `banner ${verdict.good ? "good" : "bad"}`;
  $("verdict").replaceChildren(
    element("strong", {}, verdict.summary),
    ...verdict.findings.map(({ problem, advice }) =>
      element("p", {}, `${problem} `, element("b", {}, advice)),
    ),
    ...[...verdict.remarks, ...restorationCheck(comparison ?? {})].map((remark) =>
      element("p", { className: "hint" }, remark),
    ),
  );
}

function showActions(scan) {
  const offered = {
    pause: ["queued", "running"].includes(scan.state) && !scan.stopping,
    resume: scan.state === "paused" && !scan.processing,
    cancel: isUnfinished(scan) && scan.stopping !== "cancelled",
    process: isAtRest(scan) && (!scan.files.includes("restored.h5") || !scan.verdict) && scan.pixels_done > 0,
    "open-download": isAtRest(scan) && scan.pixels_done > 0,
    delete: isAtRest(scan) && !isUnfinished(scan),
  };
  for (const [id, isOffered] of Object.entries(offered)) $(id).hidden = !isOffered;
}

on(["scan"], () => {
  const { scan } = state;
  $("scan").hidden = !scan;
  $("welcome").hidden = Boolean(scan || openId());
  document.title = scan ? `${title(scan)} – hsscan` : "hsscan";
  if (!scan) return;
  say($("title"), title(scan));
  const { rows, cols, mode } = scan.plan;
  say(
    $("facts"),
    joined(
      scan.plot && `Plot ${scan.plot}`,
      moment(scan.created_at),
      `${rows} × ${cols} ${mode}`,
      exposures(scan),
    ),
  );
  say($("message"), scan.message);
  showProgress(scan);
  showVerdict(scan);
  showActions(scan);
});

async function act(id, action) {
  await send("POST", scanPath(id, `/${action}`));
  await refresh();
}

for (const action of ["pause", "resume", "process"])
  $(action).onclick = reporting(() => act(state.scan.id, action));

$("cancel").onclick = reporting(async () => {
  const { scan } = state;
  const question = `Cancel “${title(scan)}”? What was measured is kept, but it cannot be resumed.`;
  if (await agrees(question, "Cancel the scan")) await act(scan.id, "cancel");
});

$("delete").onclick = reporting(async () => {
  const { scan } = state;
  if (!(await agrees(`Move “${title(scan)}” to the trash folder?`, "Move to trash"))) return;
  change({ scan: null, views: null, box: null });
  openScan(null);
  await send("DELETE", scanPath(scan.id));
  notify(`The scan is now in the data folder's trash, as ${scan.id}.`);
});

addEventListener("hashchange", refresh);
repeat(async () => {
  if (!state.scan || !isAtRest(state.scan) || performance.now() - askedAt > AT_REST_MS) await refresh();
}, BUSY_MS);
