// The list of topics.

import { size } from "../app/format.js";
import { badge, chips, heading, link, placeholder } from "../components/parts.js";
import { TOPIC, TOPIC_CONFIG, createButton } from "../components/settings.js";
import { column, figure, listing } from "../components/table.js";

export function topicsPage(view) {
  const name = (topic) => [
    link(topic.name, ["topics", topic.name]),
    topic.fifo === "global" && badge("Global order", "accent"),
    topic.open_transactions.length > 0 && badge("Open transaction"),
  ];
  return [
    heading("Topics", {
      about: "A topic keeps messages for its retention time, read or not.",
      actions: createButton(view, "topic", "topics", [...TOPIC, TOPIC_CONFIG]),
    }),
    listing(view, {
      noun: "topics",
      path: "topics",
      empty: () =>
        placeholder("No topics yet", "Make one with New topic, or from any Kafka client."),
      columns: [
        column("Name", name, "name"),

        figure("Partitions", "partitions"),
        figure("Messages", "messages"),
        figure("Size", "bytes", size),
        column("Subscriptions", (topic) => chips(topic.subscriptions, 2)),
      ],
    }),
  ];
}
