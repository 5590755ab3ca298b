// How often the page asks: never twice at once, and not at all while nobody can see it.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Calls that come while `work` runs are merged into one more run, so a dragged slider builds no backlog.
// Each call resolves once a run that began after it has ended.
export function oneAtATime(work) {
  let running = null;
  let next = null;
  function run() {
    next = null;
    running = work().finally(() => (running = null));
    return running;
  }
  return () => next ?? (running ? (next = running.then(run, run)) : run());
}

// Failures are dropped here: the header tells when the daemon is out of reach.
export async function repeat(work, pauseMs) {
  for (;;) {
    if (!document.hidden) await work().catch(console.debug);
    await sleep(pauseMs);
  }
}
