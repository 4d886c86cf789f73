// Taking messages from a queue or a shared group, as a consumer would.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { plural } from "../app/format.js";
import { checkbox, choice, integer, literal } from "../components/fields.js";
import { form } from "../components/form.js";
import { ARRIVED, SUBJECT, bodyColumn } from "../components/messages.js";
import { badge, button, card, heading, placeholder, row } from "../components/parts.js";
import { actions, figure, table } from "../components/table.js";

const WAIT_MS = 2000;
const USUAL_COUNT = 1;
const ANSWERS = { ack: "Acknowledge", retry: "Retry", reject: "Reject" };
const FATES = {
  ack: ["Acknowledged", "good"],
  retry: ["Given back", "warn"],
  reject: ["Rejected", "bad"],
  discarded: ["Dropped: broadcasts are not retried", "bad"],
  stale: ["Too late: no longer held", "warn"],
};

const source = (kind, suggest) => ({ required: true, when: ({ from }) => from === kind, suggest });

const FIELDS = [
  choice("from", "Receive from", { queue: "A queue", group: "A topic's shared group" }),
  literal(
    "queue",
    "Queue",
    source("queue", () => "queues"),
  ),
  literal(
    "topic",
    "Topic",
    source("group", () => "topics"),
  ),
  literal(
    "group",
    "Group",
    source("group", () => "groups"),
  ),
  integer("max", "At most", {
    placeholder: String(USUAL_COUNT),
    blank: USUAL_COUNT,
    least: 1,
    most: 10_000,
  }),
  checkbox("auto_ack", "Acknowledge automatically", {
    hint: "This consumes them for good. Otherwise they come back if unanswered, by default in 30 s.",
  }),
];

export function receivePage(view) {
  const status = h("span.faint", { role: "status" });
  const region = h("div");
  let received = [];

  async function receive({ from, queue, topic, group, max, auto_ack }) {
    const path = from === "queue" ? ["queues", queue] : ["topics", topic, "groups", group];
    remember({ from, queue, topic, group });
    status.textContent = "";
    const queued = from === "queue";
    const retries = queued || (await api.get(path)).mode !== "broadcasting";
    const poll = { max, auto_ack, wait_ms: WAIT_MS, consumer: "console" };
    const { messages } = await api.post([...path, "receive"], poll, view.signal);
    status.textContent = messages.length
      ? `Received ${plural(messages.length, "message")}.`
      : "Nothing came: it is empty, or other consumers have its messages.";
    received = [
      ...messages.map((message) => ({
        ...message,
        path,
        queued,
        retries,
        fate: auto_ack && "ack",
      })),
      ...received,
    ];
    show();
  }

  async function answer(message, outcome) {
    const { stale, discarded } = await api.post([...message.path, "ack"], {
      receipts: [message.receipt],
      outcome,
    });
    message.fate ||= stale.length ? "stale" : discarded ? "discarded" : outcome;
    show();
  }

  function fate(message) {
    if (message.fate) return badge(...FATES[message.fate]);
    return row(
      Object.entries(ANSWERS)
        .filter(([outcome]) => message.retries || outcome !== "retry")
        .map(([outcome, label]) => button(label, () => answer(message, outcome), "small")),
    );
  }

  function show() {
    const columns = [
      ARRIVED,
      SUBJECT,
      bodyColumn(view),
      figure("Deliveries", "deliveries"),
      { ...actions(fate), title: "Answer" },
    ];
    const advice = "To look without consuming, use the Messages tab of a queue or a topic.";
    patch(
      region,
      received.length
        ? table("Received", columns, received, (each) => each.receipt)
        : placeholder("Nothing received yet", advice),
    );
  }

  const values = { ...view.query, auto_ack: false }; // a link must not make the choice to consume
  const { element } = form({
    kind: "spread",
    fields: FIELDS,
    values,
    action: "Receive",
    extra: status,
    submit: receive,
  });
  show();
  return [
    heading("Receive messages", {
      about: "The console joins as a consumer, and keeps its place for 30 s after you stop.",
    }),
    card(null, element),
    region,
  ];
}
