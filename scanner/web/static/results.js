// Whether the open scan has results, and what can be shown of them.

import { get, scanPath } from "./api.js";
import { $, say } from "./dom.js";
import { oneAtATime, repeat } from "./pace.js";
import { change, on, state } from "./state.js";

const RETRY_MS = 2000;
let wanted = null;

const load = oneAtATime(async () => {
  const asked = wanted;
  if (!asked || state.views) return;
  try {
    const views = await get(scanPath(state.scan.id, "/views"));
    if (asked !== wanted) return;
    say($("no-results"), "");
    change({ views });
  } catch (error) {
    if (asked === wanted) say($("no-results"), error.message);
  }
});

// Results that a resumed scan has outgrown, or that are being replaced, are never shown.
on(["scan"], () => {
  const { scan } = state;
  const isReady = scan?.verdict && !scan.processing;
  const latest = isReady ? [scan.id, scan.provenance.results_id, scan.files.includes("restored.h5")].join() : null;
  if (latest === wanted) return;
  wanted = latest;
  say($("no-results"), "");
  change({ views: null });
  load();
});
repeat(load, RETRY_MS);
