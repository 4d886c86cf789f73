// One showing of a page: what it was asked for, and the polls that end when it is left.

import { here } from "./address.js";
import { h, patch } from "./dom.js";
import { sentence } from "./format.js";

const POLL_MS = 2000;
const REST_FACTOR = 5; // a slow answer earns the broker so many times as long a pause

export class View {
  #ending = new AbortController();
  #polls = [];
  #failures = new Map();

  constructor(caller, names, within) {
    this.caller = caller;
    this.names = names;
    this.query = Object.fromEntries(here().query);
    this.signal = AbortSignal.any([within, this.#ending.signal]);
    this.problems = h("div", { role: "alert" });
  }

  /**
   * Gives `show` what `load(signal)` fetches: now, and again and again while the tab is visible.
   * Returns a function that does so at once, and drops any answer that is still under way.
   */
  poll(load, show, every = POLL_MS) {
    let timer;
    let latest;
    const again = async () => {
      clearTimeout(timer);
      if (this.signal.aborted) return;
      const turn = (latest = { began: performance.now() });
      const current = () => turn === latest && !this.signal.aborted;
      try {
        const loaded = await load(this.signal);
        if (!current()) return;
        show(loaded);
        this.#report(again, null);
      } catch (problem) {
        if (!current()) return;
        this.#report(again, problem);
      }
      const pause = Math.max(every, REST_FACTOR * (performance.now() - turn.began));
      timer = setTimeout(() => document.hidden || again(), Math.min(pause, 15 * POLL_MS));
    };
    const { signal } = this;
    document.addEventListener("visibilitychange", () => document.hidden || again(), { signal });
    this.#polls.push(again);
    again();
    return again;
  }

  /** An element that always holds what `render` makes of the latest answer. */
  live(load, render) {
    const region = h("div.stack");
    this.poll(load, (loaded) => patch(region, render(loaded)));
    return region;
  }

  refresh() {
    return Promise.all(this.#polls.map((again) => again()));
  }

  end() {
    this.#ending.abort();
  }

  #report(poll, problem) {
    if (problem) this.#failures.set(poll, problem);
    else this.#failures.delete(poll);
    const notice = ({ message, status }) =>
      h("p.notice.bad", { class: status === 404 && "missing" }, sentence(message));
    const distinct = new Map([...this.#failures.values()].map((each) => [each.message, each]));
    patch(this.problems, [...distinct.values()].map(notice));
  }
}
