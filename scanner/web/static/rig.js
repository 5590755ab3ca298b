// What the rig is doing and has before it, asked for again and again.

import { abandonRequests, noAnswer, poll } from "./api.js";
import { oneAtATime, repeat } from "./pace.js";
import { change, state } from "./state.js";

const PAUSE_MS = 1000;

export const refreshRig = oneAtATime(async () => {
  try {
    const answers = await Promise.all([poll("health"), poll("queue")]);
    const [health, queue] = await Promise.all(answers.map((answer) => answer.json()));
    change({ health, queue, ...(!state.connected && { connected: true }) });
  } catch {
    abandonRequests();
    noAnswer();
  }
});

const find = (condition) => state.queue.scans.find(condition);

// The scan that has the rig, or is about to get it.
export const activeScan = () =>
  find((scan) => scan.state === "running") ?? find((scan) => scan.state === "queued" && !scan.due_at);

export const waitingScan = () => find(({ id }) => id === state.health.waiting);

// The scan that would start by itself once this one leaves the rig.
export const scanAfter = ({ id }) => find((other) => other.id !== id && other.state === "queued");

// The scan that must be seen to before this one may be resumed.
export function scanAhead({ id, held_by, need }) {
  if (held_by) return find((other) => other.id === held_by);
  const ahead = need === "next_plot" && (activeScan() ?? waitingScan());
  return ahead && ahead.id !== id ? ahead : undefined;
}

repeat(refreshRig, PAUSE_MS);
