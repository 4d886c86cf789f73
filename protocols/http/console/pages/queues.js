// The list of queues.

import { size } from "../app/format.js";
import { badge, chips, heading, link, placeholder } from "../components/parts.js";
import { QUEUE, createButton } from "../components/settings.js";
import { column, figure, listing } from "../components/table.js";

export function queuesPage(view) {
  const advice = "Make one with New queue, or declare one from any AMQP client.";
  return [
    heading("Queues", {
      about: "A queue keeps each message until one consumer has acknowledged it.",
      actions: createButton(view, "queue", "queues", QUEUE),
    }),
    listing(view, {
      noun: "queues",
      path: "queues",
      empty: () => placeholder("No queues yet", advice),
      columns: [
        column("Name", name, "name"),

        figure("Ready", "ready"),
        figure("Unacknowledged", "unacked"),
        figure("Size", "ready_bytes", size),
        figure("Consumers", "consumers"),
        column("Subscriptions", (queue) => chips(queue.subscriptions, 2)),
      ],
    }),
  ];
}

function name(queue) {
  return [
    link(queue.name, ["queues", queue.name]),
    queue.access === "exclusive" && badge("Exclusive", "accent"),
    !queue.durable && badge("Transient"),
  ];
}
