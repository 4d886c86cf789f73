// Samples the namespace's overview on every page, so that the charts have a past to show.

import { api } from "./api.js";

export const HISTORY_MS = 10 * 60_000;

export function monitor(background) {
  const samples = [];
  const watchers = new Set();
  let latest = null;

  background.poll(
    (signal) => api.get("overview", {}, signal),
    (overview) => {
      if (latest && overview.time > latest.time) samples.push(sample(latest, overview));
      while (samples[0]?.time < overview.time - HISTORY_MS) samples.shift();
      latest = overview;
      for (const watcher of watchers) watcher(latest, samples);
    },
  );

  return {
    /** Calls `watcher(overview, samples)` with the latest and each new one, while `view` lasts. */
    watch(view, watcher) {
      watchers.add(watcher);
      view.signal.addEventListener("abort", () => watchers.delete(watcher));
      if (latest) watcher(latest, samples);
    },
  };
}

/** Rates come from totals: the broker's own cover the time since anyone at all last looked. */
function sample(before, after) {
  const seconds = (after.time - before.time) / 1000;
  const each = (figure) =>
    Object.fromEntries(
      Object.entries(after.protocols).map(([name, now]) => [
        name,
        figure(now, before.protocols[name]),
      ]),
    );
  const rate = (total) => each((now, then) => Math.max(0, now[total] - then[total]) / seconds);
  return {
    time: after.time,
    published: rate("published"),
    delivered: rate("delivered"),
    backlog: each((now) => now.backlog),
  };
}
