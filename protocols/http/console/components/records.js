// A browser for the messages of one of a topic's partitions.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural } from "../app/format.js";
import { choice, integer, moment } from "./fields.js";
import { form } from "./form.js";
import { KEY, OFFSET, SIZE, TIMESTAMP, bodyColumn } from "./messages.js";
import { placeholder } from "./parts.js";
import { pager, table } from "./table.js";

const PAGE = 25;
const END = Number.MAX_SAFE_INTEGER;

/** A position has a partition, and an offset or a time; with neither it follows the newest. */
export function recordBrowser(view, path) {
  const region = h("div.stack");
  const finder = h("section.card");
  const columns = [OFFSET, TIMESTAMP, KEY, bodyColumn(view), SIZE];
  let { partition, offset, time } = view.query;

  function read({ partition, offset, time, before }, signal) {
    if (offset === undefined && !time) before ??= END;
    return api.get([...path, "messages"], { partition, offset, time, before, limit: PAGE }, signal);
  }

  function move(position) {
    ({ partition, offset, time } = position);
    remember({ partition, offset, time });
    return again();
  }

  /** Moves by the pager, so the form is made again with the new position. */
  function turn(place) {
    finder.replaceChildren();
    return move({ partition, offset: place });
  }

  async function back(before) {
    const { messages } = await read({ partition, before }, view.signal);
    return turn(messages[0]?.offset ?? 0);
  }

  async function load(signal) {
    const topic = await api.get(path, {}, signal);
    partition ??= topic.offsets.find((each) => each.records > 0)?.partition ?? 0;
    if (!finder.childElementCount) finder.append(finderForm(topic));
    return [await read({ partition, offset, time }, signal), topic.offsets[partition]];
  }

  function finderForm(topic) {
    const from = (kind) => ({ required: true, when: (texts) => texts.from === kind });
    const label = (each) => [
      each.partition,
      `${each.partition} (${plural(each.records, "message")})`,
    ];
    const start = time ? "time" : offset === undefined ? "newest" : "offset";
    return form({
      kind: "inline",
      fields: [
        choice("partition", "Partition", Object.fromEntries(topic.offsets.map(label))),
        choice("from", "From", { newest: "The newest", offset: "An offset", time: "A time" }),
        integer("offset", "Offset", { ...from("offset"), least: -END }),
        moment("time", "Local time", from("time")),
      ],
      values: { partition, offset, time, from: start },
      action: "Show",
      async submit(position) {
        await read(position); // so that a refusal is shown on the form
        await move(position);
      },
    }).element;
  }

  function show([{ messages, next_offset: next, older }, { start, end }]) {
    const held = start < end ? `holds offsets ${count(start)} to ${count(end - 1)}` : "is empty";
    const advice = time
      ? "None has that timestamp or a later one. Try another partition or an earlier time."
      : "Try another partition or an earlier position.";
    patch(
      region,
      messages.length
        ? table("Messages", columns, messages, (message) => message.offset)
        : placeholder("No messages here", advice),
      pager(`Partition ${partition} ${held}.`, {
        Older: older && (() => back(messages[0]?.offset ?? next)),
        Newer: next < end && messages.length > 0 && (() => turn(next)),
      }),
    );
  }

  const again = view.poll(load, show);
  return [finder, region];
}
