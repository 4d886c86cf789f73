// The list of topics.

import { size } from "../app/format.js";
import { may } from "../app/rights.js";
import { createButton } from "../components/editing.js";
import { badge, chips, heading, link, noneSeen } from "../components/parts.js";
import { TOPIC, TOPIC_CONFIG, TOPIC_NAME } from "../components/settings.js";
import { column, figure, listing } from "../components/table.js";

export function topicsPage(view) {
  const name = (topic) => [
    link(topic.name, ["topics", topic.name]),
    topic.fifo === "global" && badge("Global order", "accent"),
    topic.open_transactions.length > 0 && badge("Open transaction"),
    topic.stream && badge("Stream"),
    topic.placement === "spread" && badge("Spread"),
    topic.warnings.length > 0 && badge("Check its patterns", "warn"),
  ];
  return [
    heading("Topics", {
      about: "A topic keeps messages for its retention time, read or not.",
      actions:
        may(view, "manage") &&
        createButton(view, "topic", "topics", [...TOPIC, TOPIC_CONFIG], {
          name: TOPIC_NAME,
          preview: true,
        }),
    }),
    listing(view, {
      noun: "topics",
      path: "topics",
      empty: () =>
        noneSeen(
          view,
          "topics",
          "No topics yet",
          "Make one with New topic, or from a Kafka client.",
        ),
      columns: [
        column("Name", name, "name"),
        figure("Partitions", "partitions"),
        figure("Messages", "records"),
        figure("Size", "bytes", size),
        column("Subscriptions", (topic) => chips(topic.subscriptions, 2)),
      ],
    }),
  ];
}
