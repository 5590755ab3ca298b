// Requests to the daemon. A refusal becomes an Error that holds the daemon's own words.

export async function request(path, options = {}) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The scanner's computer does not answer.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

// For what the page asks again and again: a request lost with the Wi-Fi must not stop the asking.
export const poll = (path) => request(path, { signal: AbortSignal.timeout(10_000) });

export const get = async (path) => (await request(path)).json();

export async function send(method, path, body = {}, headers = {}) {
  const response = await request(path, {
    method,
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  return response.status === 204 ? null : response.json();
}

export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""))}`;
}

export const scanPath = (id, part = "") => `scans/${encodeURIComponent(id)}${part}`;
