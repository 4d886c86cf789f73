// The list of queues, and of the streams that share their names.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { plural, size, visibly } from "../app/format.js";
import { may } from "../app/rights.js";
import { createButton } from "../components/editing.js";
import { badge, heading, link, noneSeen } from "../components/parts.js";
import { DEAD_LETTERS, QUEUE } from "../components/settings.js";
import { column, figure, listing, table } from "../components/table.js";

const STREAMS = 50;
const NAMED_PATTERNS = 2;

export function queuesPage(view) {
  const manages = may(view, "manage");
  const advice = "Make one with New queue, or declare one from any AMQP client.";
  return [
    heading("Queues", {
      about: "A queue keeps each message until one consumer has acknowledged it.",
      actions:
        manages && createButton(view, "queue", "queues", QUEUE, { ...DEAD_LETTERS, preview: true }),
    }),
    listing(view, {
      noun: "queues",
      path: "queues",
      empty: () => noneSeen(view, "queues", "No queues yet", advice),
      below: streams,
      columns: [
        column("Name", name, "name"),
        figure("Backlog", "backlog"),
        figure("Ready", "ready"),
        figure("Unacknowledged", "unacked"),
        figure("Delayed", "delayed"),
        figure("Size", "ready_bytes", size),
        figure("Consumers", "consumers"),
      ],
    }),
  ];
}

function name(queue) {
  return [
    link(queue.name, ["queues", queue.name]),
    queue.effective.access === "exclusive" && badge("Exclusive", "accent"),
    !queue.durable && badge("Transient"),
    queue.warnings.length > 0 && badge("Check its patterns", "warn"),
    sources(queue),
  ];
}

function sources({ subscriptions, bindings }) {
  const unnamed = subscriptions.length - NAMED_PATTERNS;
  const parts = [
    ...subscriptions.slice(0, NAMED_PATTERNS).map(visibly),
    unnamed > 0 && plural(unnamed, "more pattern"),
    bindings > 0 && plural(bindings, "AMQP binding"),
  ].filter(Boolean);
  return parts.length > 0 && h("small", {}, `From ${parts.join(", ")}`);
}

async function streams(search, signal) {
  const { items, total } = await api.get(
    "topics",
    { streams: true, search, limit: STREAMS },
    signal,
  );
  const columns = [
    column("Name", (each) => [link(each.name, ["topics", each.name]), badge("Stream", "accent")]),
    figure("Messages", "records"),
    figure("Size", "bytes", size),
  ];
  const rest = total > STREAMS ? ` The first ${STREAMS} are shown; search for the others.` : "";
  const about = h("p", {}, `A stream is a topic that AMQP clients reach as a queue.${rest}`);
  return (
    total > 0 && [
      h("div.heading", {}, h("div", {}, h("h2", {}, "Streams"), about)),
      table("Streams", columns, items, (each) => each.name),
    ]
  );
}
