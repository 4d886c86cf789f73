// One topic: its partitions, a browser for its messages, its groups and its subscriptions.

import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural, size, time as localTime } from "../app/format.js";
import { permitted } from "../app/rights.js";
import { createButton, deleteButton, editButton } from "../components/editing.js";
import { choice } from "../components/fields.js";
import { objectStoreCard } from "../components/objects.js";
import {
  badge,
  card,
  closed,
  facts,
  faint,
  heading,
  link,
  linkButton,
  tabs,
  tiles,
  warnings,
} from "../components/parts.js";
import { recordBrowser } from "../components/records.js";
import { topicSearch } from "../components/search.js";
import {
  DEAD_LETTERS,
  GROUP,
  REDELIVERY,
  TOPIC,
  TOPIC_CONFIG,
  settingFacts,
  topicChanges,
} from "../components/settings.js";
import { subscriptions } from "../components/subscriptions.js";
import { column, figure, table } from "../components/table.js";
import { topology } from "../components/topology.js";
import { groupListing } from "./groups.js";

const START = choice("start", "Start at", {
  earliest: "The earliest message",
  latest: "New messages",
});

export function topicPage(view, traffic) {
  const name = view.names.topic;
  const path = ["topics", name];
  const load = (signal) => api.get(path, {}, signal);
  const asAllowed = (render) => permitted(view, "topic", name, render);
  const toReader = (render) => asAllowed((may) => (may("read") ? render() : closed("read it")));
  const groups = [...path, "groups"];
  const newGroup = createButton(view, "shared group", groups, [...GROUP, START, REDELIVERY], {
    ...DEAD_LETTERS,
    page: (group) => ["groups", name, group],
  });
  return [
    heading(name, {
      parents: [link("Topics", ["topics"])],
      actions: asAllowed((may) => topicActions(view, path, may)),
    }),
    view.live(load, (topic) => [
      figures(topic),
      warnings(topic.warnings),
      topic.open_transactions.length > 0 && openTransactions(topic.open_transactions),
    ]),
    tabs(view, path, {
      partitions: () => [view.live(load, partitions), objectStore(view, traffic)],
      messages: () => toReader(() => recordBrowser(view, path)),
      search: () => toReader(() => topicSearch(view, path)),
      groups: () =>
        groupListing(
          view,
          groups,
          asAllowed((may) => may("read") && newGroup),
        ),
      subscriptions: () => asAllowed((may) => subscriptions(view, path, may("alter_configs"))),
      routes: () => topology(view, "topic", name),
      settings: () => view.live(load, settings),
    }),
  ];
}

function topicActions(view, path, may) {
  const fields = (topic) => [...topicChanges(topic), TOPIC_CONFIG];
  const withGroups = (signal) =>
    Promise.all([api.get(path, {}, signal), api.get([...path, "groups"], {}, signal)]);
  return [
    may("write") && linkButton("Send", ["send"], { to: "topic", topic: path[1] }),
    may("alter_configs") &&
      editButton(view, path, fields, { adjust: withEditedConfigs, preview: true }),
    may("delete") && deleteButton(view, "topic", path, ["topics"], loss, withGroups),
  ];
}

function loss([{ records }, { items, total }]) {
  const consumers = items.reduce((sum, group) => sum + group.consumers, 0);
  return [
    `It goes for good, with its ${plural(records, "message")} and its ${plural(total, "group")}.`,
    consumers > 0 && ` That cuts off ${plural(consumers, "consumer")}.`,
  ];
}

function figures(topic) {
  const remote = Boolean(topic.remote_storage || topic.remote_bytes);
  return tiles({
    Messages: count(topic.records),
    Size: size(topic.bytes),
    Local: remote && size(topic.local_bytes),
    "In object storage": remote && size(topic.remote_bytes),
    "To upload": remote && size(topic.upload_backlog_bytes),
    Partitions: count(topic.partitions),
  });
}

/** Only the lines that were edited are sent. A config whose line was deleted gets its default. */
function withEditedConfigs({ config, ...changes }, before) {
  if (!config) return changes;
  const names = Object.keys({ ...before.config, ...config });
  const edited = names.filter((name) => config[name] !== before.config[name]);
  return { ...changes, config: Object.fromEntries(edited.map((it) => [it, config[it] ?? null])) };
}

function settings(topic) {
  const configs = Object.keys(topic.config).length
    ? facts(topic.config)
    : h("p.faint", {}, "All are at their defaults.");
  const more = facts({
    Placement: topic.placement === "spread" && "Spread over partition shards",
    "An AMQP stream": topic.stream && "Yes",
  });
  return h(
    "div.columns.two",
    {},
    card("Settings", settingFacts(TOPIC, topic), more),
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

function objectStore(view, traffic) {
  const region = h("div.narrow");
  traffic.watch(view, ({ node }) => {
    if (node.object_store) patch(region, objectStoreCard(node.object_store));
  });
  return region;
}

function partitions(topic) {
  const browse = ({ partition }) =>
    link(`Partition ${partition}`, ["topics", topic.name, "messages"], { partition });
  const columns = [
    column("Partition", browse),
    figure("First offset", "start"),
    figure("Next offset", "end"),
    figure("Messages", "records"),
    figure("Size", "bytes", size),
  ];
  if (topic.remote_storage || topic.remote_bytes) {
    columns.push(figure("Local", "local_bytes", size), figure("Remote", "remote_bytes", size));
    columns.push(figure("To upload", "upload_backlog_bytes", size));
  }
  if (topic.placement === "spread") {
    columns.push({ ...column("Shard", ({ shard }) => shard), kind: "number" });
    if (topic.offsets.some(({ node }) => node)) {
      columns.push(column("Node", ({ node }) => node ?? badge("None", "bad")));
    }
  }
  return table("Partitions", columns, topic.offsets, (each) => each.partition);
}
