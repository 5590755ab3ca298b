// The list of scans, its search, and the table of what matches.

import { poll, withQuery } from "./api.js";
import { $, element, say } from "./dom.js";
import { download } from "./downloads.js";
import { linkTo, openId, showTab } from "./navigation.js";
import { reporting } from "./notices.js";
import { oneAtATime, repeat } from "./pace.js";
import { on, state } from "./state.js";
import { joined, moment, standing, title } from "./words.js";

const PAGE = 30;
let offset = 0;
let shown = "";
let firstLook = true;

function entry([id, name, facts, word, tone, isOpen]) {
  const parts = [
    element("b", {}, name),
    element("small", {}, facts),
    element("span", { className: tone }, word),
  ];
  const link = element("a", { href: linkTo(id), onclick: () => showTab("scan") }, ...parts);
  link.setAttribute("aria-current", isOpen);
  return element("li", {}, link);
}

const refresh = oneAtATime(async () => {
  const q = $("search").value;
  const response = await poll(withQuery("scans", { q, offset, limit: PAGE }));
  const scans = await response.json();
  const total = Number(response.headers.get("X-Total-Count"));
  if (firstLook && !openId() && scans.length) {
    location.replace(linkTo((scans.find((scan) => scan.state === "running") ?? scans[0]).id));
  }
  firstLook = false;
  const entries = scans.map((scan) => {
    const facts = joined(scan.plot && `Plot ${scan.plot}`, moment(scan.created_at));
    return [scan.id, title(scan), facts, ...standing(scan), scan.id === openId()];
  });
  // Redrawn only on a change, or a tap could land on an entry that has just been replaced.
  if (shown !== JSON.stringify(entries)) $("scans").replaceChildren(...entries.map(entry));
  shown = JSON.stringify(entries);
  say($("no-scans"), total ? "" : q ? "No scan matches." : "No scans yet.");
  $("table").disabled = !total;
  $("pages").hidden = total <= PAGE && !offset;
  $("page-text").textContent = `${offset + 1}–${offset + scans.length} of ${total}`;
  $("newer").disabled = !offset;
  $("older").disabled = offset + PAGE >= total;
});

const turnTo = (first) =>
  reporting(() => {
    offset = first();
    return refresh();
  });
$("search").oninput = turnTo(() => 0);
$("newer").onclick = turnTo(() => Math.max(offset - PAGE, 0));
$("older").onclick = turnTo(() => offset + PAGE);
$("table").onclick = reporting(() => download(withQuery("table.csv", { q: $("search").value })));

let openEntry = "";
on(["scan"], () => {
  const latest = state.scan
    ? [state.scan.id, title(state.scan), state.scan.plot, standing(state.scan)].join()
    : "";
  if (latest !== openEntry) refresh().catch(console.debug);
  openEntry = latest;
});
repeat(refresh, 2000);
