// The address names the open scan, so that reloading, going back and bookmarks all work.

import { say } from "./dom.js";
import { called } from "./words.js";

const tabs = document.querySelectorAll("nav button");

export const openId = () => new URLSearchParams(location.hash.slice(1)).get("scan");
export const linkTo = (id) => `#${new URLSearchParams({ scan: id })}`;

export function openScan(id) {
  location.hash = id ? linkTo(id) : "";
  showTab(id ? "scan" : "all");
}

// Makes `link` name a scan and open it, or hides it.
export function pointTo(link, scan) {
  say(link, scan && called(scan));
  if (scan) Object.assign(link, { href: linkTo(scan.id), onclick: () => showTab("scan") });
}

// Only a narrow screen has tabs.
export function showTab(name) {
  document.body.dataset.tab = name;
  for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.tab === name);
  scrollTo(0, 0);
}

for (const tab of tabs) tab.onclick = () => showTab(tab.dataset.tab);
showTab(openId() ? "scan" : "new");
