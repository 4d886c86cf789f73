// One topic: its partitions, a browser for its messages, its groups and its subscriptions.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural, size, time as localTime } from "../app/format.js";
import { choice, moment, number } from "../components/fields.js";
import { form } from "../components/form.js";
import { ARRIVED, KEY, OFFSET, SIZE, bodyColumn } from "../components/messages.js";
import {
  card,
  facts,
  faint,
  heading,
  link,
  linkButton,
  placeholder,
  tabs,
  tiles,
} from "../components/parts.js";
import {
  GROUP,
  REDELIVERY,
  TOPIC,
  TOPIC_CONFIG,
  createButton,
  deleteButton,
  editButton,
  settingFacts,
} from "../components/settings.js";
import { topicSearch } from "../components/search.js";
import { subscriptions } from "../components/subscriptions.js";
import { column, figure, pager, table } from "../components/table.js";
import { topology } from "../components/topology.js";
import { groupListing } from "./groups.js";

const PAGE = 25;
const START = choice("start", "Start at", {
  earliest: "The earliest message",
  latest: "New messages",
});

export function topicPage(view) {
  const name = view.names.topic;
  const path = ["topics", name];
  const load = (signal) => api.get(path, {}, signal);
  const loss = (topic) =>
    `It goes for good, with its ${plural(topic.messages, "message")} and its groups.`;
  const groups = [...path, "groups"];
  const newGroup = createButton(
    view,
    "shared group",
    groups,
    [...GROUP, START, REDELIVERY],
    (group) => ["groups", name, group],
  );
  return [
    heading(name, {
      parents: [link("Topics", ["topics"])],
      actions: [
        linkButton("Send", ["send"], { to: "topic", topic: name }),
        editButton(view, path, [...TOPIC, TOPIC_CONFIG], withRemovedConfigs),
        deleteButton(view, "topic", path, ["topics"], loss),
      ],
    }),
    view.live(load, (topic) => [
      tiles({
        Messages: count(topic.messages),
        Size: size(topic.bytes),
        Partitions: count(topic.partitions),
      }),
      topic.open_transactions.length > 0 && openTransactions(topic.open_transactions),
    ]),
    tabs(view, path, {
      partitions: () => view.live(load, partitions),
      messages: () => browser(view, path),
      search: () => topicSearch(view, path),
      groups: () => groupListing(view, groups, newGroup),
      subscriptions: () => subscriptions(view, path),
      routes: () => topology(view, "topic", name),
      settings: () => view.live(load, settings),
    }),
  ];
}

/** A config whose line was deleted goes back to its default. */
function withRemovedConfigs(changes, before) {
  if (!changes.config) return changes;
  const cleared = Object.fromEntries(Object.keys(before.config).map((name) => [name, null]));
  return { ...changes, config: { ...cleared, ...changes.config } };
}

function settings(topic) {
  const configs = Object.keys(topic.config).length
    ? facts(topic.config)
    : h("p.faint", {}, "All are at their defaults.");
  return h(
    "div.columns.two",
    {},
    card("Settings", settingFacts(TOPIC, topic)),
    card("Kafka configs", configs),
  );
}

function openTransactions(holds) {
  const columns = [
    figure("Partition", "partition"),
    column("Transactional id", (hold) => hold.transactional_id ?? faint("Another user's")),
    column("Open since", (hold) => localTime(hold.began_at)),
    column("Times out", (hold) => localTime(hold.times_out_at)),
    figure("From offset", "offset"),
    figure("Records waiting", "waiting"),
  ];
  return card(
    "Held back by open transactions",
    h(
      "p.faint",
      {},
      "Until a Kafka transaction ends, no later record of its partition reaches the mesh, " +
        "a shared group or a read_committed consumer.",
    ),
    table("Open transactions", columns, holds, (hold) => hold.partition),
  );
}

function partitions(topic) {
  const browse = ({ partition }) =>
    link(`Partition ${partition}`, ["topics", topic.name, "messages"], { partition });
  const columns = [
    column("Partition", browse),
    figure("First offset", "start"),
    figure("Next offset", "end"),
    figure("Messages", "messages"),
    figure("Size", "bytes", size),
  ];
  const rows = topic.offsets.map((each) => ({ ...each, messages: each.end - each.start }));
  return table("Partitions", columns, rows, (each) => each.partition);
}

/** A position has a partition, and an offset or a time; with neither it follows the newest. */
function browser(view, path) {
  const region = h("div.stack");
  const finder = h("section.card");
  let { partition = 0, offset, time } = view.query;

  function move(position) {
    ({ partition, offset, time } = position);
    remember({ partition, offset, time });
    return again();
  }

  function showFinder() {
    const from = (kind) => ({ required: true, when: (texts) => texts.from === kind });
    const { element } = form({
      kind: "inline",
      fields: [
        number("partition", "Partition", { blank: 0 }),
        choice("from", "From", { newest: "The newest", offset: "An offset", time: "A time" }),
        number("offset", "Offset", from("offset")),
        moment("time", "Local time", from("time")),
      ],
      values: {
        partition,
        offset,
        time,
        from: time ? "time" : offset === undefined ? "newest" : "offset",
      },
      action: "Show",
      async submit(position) {
        await read(position); // so that a refusal is shown on the form
        await move(position);
      },
    });
    finder.replaceChildren(element);
  }

  function read(position, signal) {
    const query = {
      partition: position.partition,
      offset: position.offset ?? -PAGE,
      time: position.time,
    };
    return api.get([...path, "messages"], { ...query, limit: PAGE }, signal);
  }

  function show([{ messages, next_offset: next }, topic]) {
    const { start, end } = topic.offsets[partition];
    const first = messages[0]?.offset ?? next;
    const to = (place) => () => {
      move({ partition, offset: place });
      showFinder();
    };
    const columns = [OFFSET, ARRIVED, KEY, bodyColumn(view), SIZE];
    const held = start < end ? `holds offsets ${count(start)} to ${count(end - 1)}` : "is empty";
    patch(
      region,
      messages.length
        ? table("Messages", columns, messages, (message) => message.offset)
        : placeholder(
            "No messages here",
            "Try another partition or an earlier position, or send one.",
          ),
      pager(`Partition ${partition} ${held}.`, {
        Older: first > start && to(Math.max(start, first - PAGE)),
        Newer: next < end && to(next),
      }),
    );
  }

  const load = (signal) =>
    Promise.all([read({ partition, offset, time }, signal), api.get(path, {}, signal)]);
  const again = view.poll(load, show);
  showFinder();
  return [finder, region];
}
