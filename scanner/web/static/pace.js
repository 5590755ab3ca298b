// How often the page asks: never twice at once, and not at all while nobody can see it.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Calls that come while `work` runs are merged into one more run, so a dragged slider builds no backlog.
export function oneAtATime(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

// Failures are dropped here: the header tells when the daemon is out of reach.
export async function repeat(work, pauseMs) {
  for (;;) {
    if (!document.hidden) await work().catch(console.debug);
    await sleep(pauseMs);
  }
}
