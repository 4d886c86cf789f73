// Watching messages pass on the mesh.

import { remember } from "../app/address.js";
import { Problem, stream } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural } from "../app/format.js";
import {
  PATTERN_HINT,
  pattern as patternField,
  slipAdvice,
  spelling,
} from "../components/fields.js";
import { form } from "../components/form.js";
import { ARRIVED, SIZE, SUBJECT, bodyColumn } from "../components/messages.js";
import { badge, button, card, heading, placeholder } from "../components/parts.js";
import { table } from "../components/table.js";

const KEPT = 200;
const KEPT_BYTES = 32 * 2 ** 20;
const DRAW_MS = 250;

export function tailPage(view) {
  const region = h("div.stack");
  let watch = null;
  let drawing = null;

  async function start({ pattern }) {
    watch?.ending.abort();
    const ending = new AbortController();
    const signal = AbortSignal.any([view.signal, ending.signal]);
    const [slip] = await spelling("pattern")(pattern);
    const batches = await stream("tail", { pattern }, signal);
    remember({ pattern });
    watch = { ending, signal, slip, messages: [], seen: 0, skipped: 0 };
    show();
    follow(watch, batches);
  }

  async function follow(mine, batches) {
    try {
      for await (const lines of batches) {
        take(mine, lines);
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
    if (!watch)
      return patch(
        region,
        placeholder("Not watching", "Give a pattern, or > for everything, and press Watch."),
      );
    const { messages, seen, skipped, signal, ending, slip } = watch;
    const words = [
      plural(seen, "message"),
      seen > messages.length && `the newest ${messages.length} shown`,
      skipped > 0 && `${count(skipped)} skipped to keep up`,
    ];
    const state = signal.aborted ? badge("Stopped") : badge("Watching", "good");
    const stop = !signal.aborted && button("Stop", () => ending.abort(), "small");
    patch(
      region,
      h("div.pager", {}, h("span", {}, state, " ", words.filter(Boolean).join(", ")), stop),
      messages.length
        ? table(
            "Messages",
            [ARRIVED, SUBJECT, bodyColumn(view), SIZE],
            messages,
            (each) => each.serial,
          )
        : placeholder(
            "Nothing yet",
            slip ? slipAdvice(slip) : "Messages that match appear here as they are published.",
          ),
    );
  }

  const starting = form({
    kind: "inline",
    fields: [
      patternField("pattern", "Pattern", { placeholder: ">", blank: ">", hint: PATTERN_HINT }),
    ],
    values: view.query,
    action: "Watch",
    submit: start,
  });
  show();
  if (view.query.pattern) start(view.query).catch(starting.blame);
  const about = "See messages as they pass, from every protocol. Nothing is taken from anyone.";
  return [heading("Tail", { about }), card(null, starting.element), region];
}

/** A line is a message, a count of skipped ones, or the problem that ends the watch. */
function take(watch, lines) {
  for (const line of lines) {
    if (line.detail) throw new Problem(line);
    if (line.skipped) watch.skipped += line.skipped;
    else watch.messages.unshift({ ...line, serial: ++watch.seen });
  }
  let bytes = 0;
  watch.messages = watch.messages
    .slice(0, KEPT)
    .filter((each) => (bytes += each.size) <= KEPT_BYTES);
}
