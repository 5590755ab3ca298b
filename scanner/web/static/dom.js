// Text reaches the page only as text nodes, so a scan's name can never become markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function whileBusy(node, work) {
  node.setAttribute("aria-busy", true);
  try {
    return await work;
  } finally {
    node.setAttribute("aria-busy", false);
  }
}

// Hides the node when there is nothing to say. Unchanged text is left alone, so that it is not read out again.
export function say(node, text) {
  if (node.textContent !== (text || "")) node.textContent = text || "";
  node.hidden = !text;
}
