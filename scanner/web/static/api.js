// Requests to the daemon. A refusal becomes an Error that holds the daemon's own words.

import { change, state } from "./state.js";

const ANSWER_MS = 10_000;
const RESULT_MS = 120_000; // pictures and spectra are made at low priority, and may wait their turn
const unanswered = new Set();

// The connection counts as lost until the header's next poll is answered. Then each part loads anew.
export function noAnswer() {
  if (state.connected !== false) change({ connected: false });
  return Object.assign(new Error("The scanner's computer does not answer."), { isLost: true });
}

// A request that was lost with the Wi-Fi would otherwise wait for minutes.
export function abandonRequests() {
  for (const controller of unanswered) controller.abort();
}

// Reads the whole answer, so that the time limit also covers one that breaks off.
async function exchange(path, options, limitMs) {
  const controller = new AbortController();
  const timer = limitMs && setTimeout(() => controller.abort(), limitMs);
  unanswered.add(controller);
  try {
    const response = await fetch(path, { ...options, signal: controller.signal });
    unanswered.delete(controller); // a large download may itself be what delays the polls
    const body = await response.arrayBuffer();
    return new Response(body.byteLength ? body : null, response);
  } catch {
    throw noAnswer();
  } finally {
    clearTimeout(timer);
    unanswered.delete(controller);
  }
}

// With a `limitMs` of null, it waits for as long as the connection lasts.
export async function request(path, { limitMs = RESULT_MS, ...options } = {}) {
  const response = await exchange(path, options, limitMs);
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // the token has changed, so this shows the sign-in page
  const unexplained = { detail: `The scanner's computer answered with error ${response.status}.` };
  const { detail, fault } = await response.json().catch(() => unexplained);
  throw Object.assign(new Error(detail), { status: response.status, fault });
}

export const poll = (path) => request(path, { limitMs: ANSWER_MS });

export const get = async (path) => (await request(path)).json();

export async function send(method, path, body = {}, headers = {}) {
  const response = await request(path, {
    method,
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(body),
    limitMs: ANSWER_MS,
  });
  return response.status === 204 ? null : response.json();
}

export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""))}`;
}

export const scanPath = (id, part = "") => `scans/${encodeURIComponent(id)}${part}`;
