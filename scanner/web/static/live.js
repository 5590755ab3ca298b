// The picture that fills in while a scan runs, and stands for it until there are results.

import { request, scanPath } from "./api.js";
import { $ } from "./dom.js";
import { repeat } from "./pace.js";
import { bitmapOf, Picture } from "./picture.js";
import { on, state } from "./state.js";

const PAUSE_MS = 120;
const picture = new Picture($("live"));
let shownId = null;
let shownProgress = null;

on(["scan", "views"], () => {
  const id = state.scan?.id;
  picture.figure.hidden = Boolean(state.views);
  if (id === shownId) return;
  shownId = id;
  shownProgress = null;
  if (id) picture.clear();
});

repeat(async () => {
  const { scan, views } = state;
  if (!scan || views || (scan.state === "done" && shownProgress === null)) return;
  // A running scan is asked for without waiting for its record, which would add its own delay.
  const progress = `${scan.state} ${scan.pixels_done}`;
  if (scan.state !== "running" && progress === shownProgress) return;
  const bitmap = await bitmapOf(await request(scanPath(scan.id, "/live.png")));
  if (scan.id !== shownId) return;
  picture.draw(bitmap);
  shownProgress = progress;
}, PAUSE_MS);
