// What the parts of the page share. Each listens for the changes that concern it.

// `scan` is the open scan's record; `views` is what can be shown of its results, or null;
// `box` is the chosen pixels, {top, bottom, left, right} with both ends included.
// `health` and `queue` are the daemon's last answers, and `connected` is whether it still answers.
export const state = {
  scan: null,
  views: null,
  box: null,
  health: {},
  queue: { scans: [], references: [] },
  connected: null,
};

const changes = new EventTarget();

export function change(news) {
  Object.assign(state, news);
  for (const name of Object.keys(news)) changes.dispatchEvent(new Event(name));
}

export function on(names, listener) {
  for (const name of names) changes.addEventListener(name, listener);
}

// Also at the first answer. Whatever was asked for while the connection was down has been lost.
export const onReconnect = (listener) => on(["connected"], () => state.connected && listener());

export const regionOf = (box) => `${box.top}-${box.bottom},${box.left}-${box.right}`;
export const isOnePixel = (box) => box.top === box.bottom && box.left === box.right;
