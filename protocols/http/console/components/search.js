// Searching a topic's messages, with progress and a way to stop.

import { remember } from "../app/address.js";
import { Problem, stream } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count } from "../app/format.js";
import { literal, moment, text } from "./fields.js";
import { form } from "./form.js";
import { KEY, OFFSET, SIZE, TIMESTAMP, bodyColumn } from "./messages.js";
import { badge, button, card, placeholder } from "./parts.js";
import { column, table } from "./table.js";

const MOST = 200;
const MOST_BYTES = 32 * 2 ** 20;
const PARTITION = { ...column("Partition", (message) => message.partition), kind: "number" };
const FIELDS = [
  literal("text", "Text", { hint: "In the body, key or a header, in any case." }),
  literal("key", "Key", { hint: "The whole key. For bytes, 0x and hex." }),
  text("header", "Header", { hint: "A name, or name=value." }),
  moment("since", "From local time"),
];

export function topicSearch(view, path) {
  const region = h("div.stack");
  let search = null;

  async function start(criteria) {
    search?.ending.abort();
    const ending = new AbortController();
    const signal = AbortSignal.any([view.signal, ending.signal]);
    const batches = await stream([...path, "search"], queryOf(criteria), signal);
    remember(criteria);
    search = { ending, signal, messages: [], bytes: 0, searched: 0, total: 0, done: false };
    show();
    follow(search, batches);
  }

  async function follow(mine, batches) {
    try {
      for await (const lines of batches) {
        take(mine, lines);
        show();
      }
      if (!mine.done) throw new Problem({ detail: "The broker ended the search early." });
    } catch (problem) {
      if (!mine.signal.aborted) asking.blame(problem);
    }
    mine.ending.abort();
    show();
  }

  function show() {
    if (!search) {
      const advice = "Every partition is searched, from its oldest message. Nothing is consumed.";
      return patch(region, placeholder("Search this topic", advice));
    }
    const { messages, searched, total, signal, ending } = search;
    const found = `${count(messages.length)} ${messages.length === 1 ? "match" : "matches"}`;
    const words = ` ${found} in ${count(searched)} of ${count(total)} offsets.`;
    const stop = !signal.aborted && button("Stop", () => ending.abort(), "small");
    const columns = [PARTITION, OFFSET, TIMESTAMP, KEY, bodyColumn(view), SIZE];
    patch(
      region,
      h("div.pager", {}, h("span", { role: "status" }, state(search), words), stop),
      h("progress", { "aria-label": "Searched", max: total || 1, value: total ? searched : 1 }),
      messages.length > 0 &&
        table("Matches", columns, messages, (each) => `${each.partition} ${each.offset}`),
    );
  }

  const asking = form({
    kind: "inline",
    fields: FIELDS,
    values: view.query,
    action: "Search",
    submit: start,
  });
  show();
  if (FIELDS.some(({ name }) => view.query[name])) start(asking.draft()).catch(asking.blame);
  return [card(null, asking.element), region];
}

function queryOf({ key, ...others }) {
  const hex = /^0x((?:[\da-f]{2} *)+)$/i.exec(key ?? "");
  return { ...others, limit: MOST, ...(hex ? { key_hex: hex[1] } : { key }) };
}

/** A line is a message, the progress so far, or the problem that ends the search. */
function take(search, lines) {
  for (const line of lines) {
    if (line.detail) throw new Problem(line);
    if ("searched" in line) {
      Object.assign(search, line);
    } else {
      search.messages.push(line);
      search.bytes += line.size;
    }
  }
  if (search.bytes > MOST_BYTES && !search.done) search.ending.abort();
}

function state({ signal, done, messages, bytes }) {
  if (messages.length >= MOST || (bytes > MOST_BYTES && !done)) {
    return badge("Stopped at the most that can be shown", "warn");
  }
  if (done) return badge("Finished", "good");
  return signal.aborted ? badge("Stopped") : badge("Searching", "accent");
}
