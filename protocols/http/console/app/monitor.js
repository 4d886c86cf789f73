// Follows the namespace's overview on every page, and adds it to the history that the broker keeps.

import { api } from "./api.js";
import { HOUR_MS } from "./format.js";

const GAP_MS = 30_000; // after so long without an answer, the broker's history is fetched again

export function monitor(background) {
  let samples = [];
  const watchers = new Set();
  let latest = null;

  async function load(signal) {
    const overview = await api.get("overview", {}, signal);
    const follows =
      latest?.node.started_at === overview.node.started_at && overview.time - latest.time < GAP_MS;
    return [overview, !follows && (await api.get("history", {}, signal))];
  }

  background.poll(load, ([overview, history]) => {
    if (history) samples = [...history.samples, sample(null, overview)];
    else if (overview.time > latest.time) samples.push(sample(latest, overview));
    while (samples[1]?.time < overview.time - HOUR_MS) samples.shift();
    latest = overview;
    for (const watcher of watchers) watcher(latest, samples);
  });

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
  const each = (figure) =>
    Object.fromEntries(
      Object.entries(after.protocols).map(([name, it]) => [name, figure(it, name)]),
    );
  const rate = (total) =>
    each((now, name) => {
      const seconds = (after.time - before.time) / 1000;
      return Math.max(0, now[total] - before.protocols[name][total]) / seconds;
    });
  return {
    time: after.time,
    published: before && rate("published"),
    delivered: before && rate("delivered"),
    backlog: each((now) => now.backlog),
  };
}
