// The address names the open scan, so that reloading, going back and bookmarks all work.

const tabs = document.querySelectorAll("nav button");

export const openId = () => new URLSearchParams(location.hash.slice(1)).get("scan");
export const linkTo = (id) => `#${new URLSearchParams({ scan: id })}`;

export function openScan(id) {
  location.hash = id ? linkTo(id) : "";
  showTab(id ? "scan" : "all");
}

// Only a narrow screen has tabs.
export function showTab(name) {
  document.body.dataset.tab = name;
  for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.tab === name);
  scrollTo(0, 0);
}

for (const tab of tabs) tab.onclick = () => showTab(tab.dataset.tab);
showTab(openId() ? "scan" : "new");
