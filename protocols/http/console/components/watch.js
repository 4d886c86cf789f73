// Following an endless stream of JSON lines, such as a tail or a trace, newest first.

import { remember } from "../app/address.js";
import { Problem, stream } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural } from "../app/format.js";
import { slipAdvice, spelling } from "./fields.js";
import { form } from "./form.js";
import { badge, button, card, placeholder } from "./parts.js";

const KEPT = 200;
const DRAW_MS = 250;

/**
 * A form of `fields`, which are the query of the stream at `path`, and what `render(items)` makes
 * of the newest lines. Each has a `serial`. `trim(items)` may keep fewer. `idle` says how to begin.
 */
export function watching(view, { path, fields, noun, idle, render, trim = (items) => items }) {
  const region = h("div.stack");
  let watch = null;
  let drawing = null;

  async function start(query) {
    watch?.ending.abort();
    const ending = new AbortController();
    const signal = AbortSignal.any([view.signal, ending.signal]);
    const [slip] = query.pattern ? await spelling("pattern")(query.pattern) : [];
    const batches = await stream(path, query, signal);
    remember(query);
    watch = { ending, signal, slip, items: [], seen: 0, skipped: 0 };
    show();
    follow(watch, batches);
  }

  async function follow(mine, batches) {
    try {
      for await (const lines of batches) {
        take(mine, lines);
        mine.items = trim(mine.items).slice(0, KEPT);
        drawing ??= setTimeout(show, DRAW_MS);
      }
      throw new Problem({ detail: "The broker ended the watch." });
    } catch (problem) {
      if (!mine.signal.aborted) starting.blame(problem);
      mine.ending.abort();
      show();
    }
  }

  function show() {
    drawing = null;
    if (!watch) return patch(region, placeholder("Not watching", idle));
    const { items, seen, skipped, signal, ending, slip } = watch;
    const words = [
      plural(seen, noun),
      seen > items.length && `the newest ${items.length} shown`,
      skipped > 0 && `${count(skipped)} skipped to keep up`,
    ];
    const state = signal.aborted ? badge("Stopped") : badge("Watching", "good");
    const stop = !signal.aborted && button("Stop", () => ending.abort(), "small");
    const advice = slip ? slipAdvice(slip) : `Each ${noun} that matches appears here at once.`;
    patch(
      region,
      h("div.pager", {}, h("span", {}, state, " ", words.filter(Boolean).join(", ")), stop),
      items.length ? render(items, show) : placeholder("Nothing yet", advice),
    );
  }

  const values = view.query;
  const starting = form({ kind: "inline", fields, values, action: "Watch", submit: start });
  show();
  if (fields.some(({ name }) => values[name])) start(starting.draft()).catch(starting.blame);
  return [card(null, starting.element), region];
}

/** A line is an item, a count of skipped ones, or the problem that ends the watch. */
function take(watch, lines) {
  for (const line of lines) {
    if (line.detail) throw new Problem(line);
    if (line.skipped) watch.skipped += line.skipped;
    else watch.items.unshift({ ...line, serial: ++watch.seen });
  }
}
