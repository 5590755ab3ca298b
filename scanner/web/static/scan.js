// The open scan: its record, its progress, its verdict and what can be done with it.

import { poll, scanPath, send } from "./api.js";
import { cancel, pause, resume } from "./commands.js";
import { $, element, say } from "./dom.js";
import { isGuided } from "./guide.js";
import { openId, openScan, pointTo } from "./navigation.js";
import { ask, notify, reporting } from "./notices.js";
import { oneAtATime, repeat } from "./pace.js";
import { scanAfter, scanAhead } from "./rig.js";
import { change, on, state } from "./state.js";
import { called, duration, joined, moment, standing, title } from "./words.js";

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

// A scan behind another offers only the way to that one. Resumed now, it would measure the wrong thing.
function showPlaceInQueue() {
  const { scan } = state;
  if (!scan) return;
  const ahead = scanAhead(scan);
  const isElsewhere = Boolean(scan.held_by || ahead || isGuided(scan));
  $("behind").hidden = !ahead;
  pointTo($("ahead"), ahead);
  say($("message"), !isElsewhere && scan.message);
  $("resume").hidden = scan.state !== "paused" || scan.processing || isElsewhere;
  const next = scan.state === "running" && scan.white !== "hand" && scanAfter(scan);
  const when = next?.due_at ? `at ${moment(next.due_at)}` : "when this scan ends";
  say($("next"), next && `${called(next)} starts by itself ${when}.`);
}

function showActions(scan) {
  const offered = {
    pause: ["queued", "running"].includes(scan.state) && !scan.stopping,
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
  say($("interruptions"), scan.interruptions.join(" "));
  showProgress(scan);
  showVerdict(scan);
  showActions(scan);
});

on(["scan", "queue", "connected"], showPlaceInQueue);

// The open scan and the banner above it must not tell of different moments.
on(["queue"], () => {
  const listed = state.queue.scans.find(({ id }) => id === state.scan?.id);
  if (state.scan?.state === "paused" && listed?.message !== state.scan.message) refresh();
});

for (const [id, command] of Object.entries({ pause, resume, cancel }))
  $(id).onclick = reporting(() => command(state.scan));

$("process").onclick = reporting(async () => {
  await send("POST", scanPath(state.scan.id, "/process"));
  await refresh();
});

$("delete").onclick = reporting(async () => {
  const { scan } = state;
  if (!(await ask(`Move “${title(scan)}” to the trash folder?`, { trash: "Move to trash" }))) return;
  change({ scan: null, views: null, box: null });
  openScan(null);
  await send("DELETE", scanPath(scan.id));
  notify(`The scan is now in the data folder's trash, as ${scan.id}.`);
});

addEventListener("hashchange", refresh);
repeat(async () => {
  if (!state.scan || !isAtRest(state.scan) || performance.now() - askedAt > AT_REST_MS) await refresh();
}, BUSY_MS);
