// Numbers, times and states as the page words them.

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86_400)} days`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, {
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
});
export const moment = (iso) => MOMENT.format(new Date(iso));

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

// With as many decimals as two digits of `step` need.
export function rounded(value, step) {
  return value.toFixed(step > 0 ? Math.min(Math.max(1 - Math.floor(Math.log10(step)), 0), 6) : 3);
}

export const title = (scan) => scan.name || (scan.preview ? "Preview" : `Scan ${scan.number}`);

// In the field, a scan is known by its plot.
export const called = (scan) => (scan.plot ? `Plot ${scan.plot}` : title(scan));

// A word for the scan's state, and its colour.
export function standing(scan) {
  if (scan.stopping) return ["Stopping", "warn"];
  if (scan.holds_queue && !scan.resumes_itself) return ["Needs you", "warn"];
  if (scan.held_by) return ["Waiting", ""];
  if (scan.state === "done" && scan.verdict) return scan.verdict.good ? ["Good", "good"] : ["Check", "bad"];
  const tone = { paused: "warn", failed: "bad" }[scan.state] ?? "";
  return [scan.state[0].toUpperCase() + scan.state.slice(1), tone];
}
