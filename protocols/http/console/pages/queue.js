// One queue: its summary, consumers, subscriptions and bindings, routes and messages.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital, count, plural, size } from "../app/format.js";
import { permitted } from "../app/rights.js";
import {
  EXCHANGE,
  MESH,
  PATTERN,
  bindButton,
  bindingKey,
  unbindColumn,
} from "../components/bindings.js";
import { consumerListing } from "../components/consumers.js";
import { confirm } from "../components/dialog.js";
import { deleteButton, editButton } from "../components/editing.js";
import {
  badge,
  button,
  card,
  closed,
  code,
  facts,
  faint,
  heading,
  link,
  linkButton,
  tabs,
  tiles,
  toast,
  warnings,
} from "../components/parts.js";
import { deadLetterSources, delayedMessages, queuedMessages } from "../components/queued.js";
import {
  ACCESS,
  AMQP_OPTIONS,
  DEAD_LETTERS,
  LIMITS,
  QUEUE,
  REDELIVERY,
  changeable,
  settingFacts,
} from "../components/settings.js";
import { subscriptions } from "../components/subscriptions.js";
import { table } from "../components/table.js";
import { topology } from "../components/topology.js";

const NAMED_SOURCES = 5;

export function queuePage(view) {
  const name = view.names.queue;
  const path = ["queues", name];
  const load = (signal) => api.get(path, {}, signal);
  const asAllowed = (render) => permitted(view, "queue", name, render);
  const toReader = (render) => asAllowed((may) => (may("read") ? render(may) : closed("read it")));
  const advice = [
    "Consume it over AMQP, subscribe to ",
    code(`$queue/${name}`),
    " over MQTT, or receive over REST.",
  ];
  return [
    heading(name, {
      parents: [link("Queues", ["queues"])],
      actions: asAllowed((may) => queueActions(view, path, may)),
    }),
    view.live(load, (queue) => [figures(queue), warnings(queue.warnings)]),
    tabs(view, path, {
      summary: () => view.live(load, summary),
      consumers: () => consumerListing(view, path, advice),
      subscriptions: () =>
        asAllowed((may) => [
          subscriptions(view, path, may("manage")),
          bindings(view, name, may("manage") || may("write")),
        ]),
      routes: () => topology(view, "queue", name),
      messages: () => toReader((may) => queuedMessages(view, path, may("write"))),
      delayed: () => toReader(() => delayedMessages(view, path)),
    }),
  ];
}

function queueActions(view, path, may) {
  const name = path[1];
  const load = (signal) => api.get(path, {}, signal);
  const withSources = (signal) => Promise.all([load(signal), deadLetterSources(name, signal)]);
  const fields = (queue) => changeable(QUEUE, queue);
  return [
    may("write") && linkButton("Send", ["send"], { to: "queue", queue: name }),
    may("read") && linkButton("Receive", ["receive"], { queue: name }),
    // As in RabbitMQ, a client that may read may purge. The console keeps that from mere readers.
    may("manage") && [
      editButton(view, path, fields, { ...DEAD_LETTERS, preview: true }),
      may("read") && button("Purge", () => purge(view, path, load), "danger"),
      deleteButton(view, "queue", path, ["queues"], loss, withSources),
    ],
  ];
}

function loss([queue, sources]) {
  const names = sources.slice(0, NAMED_SOURCES).map((each) => each.name);
  if (sources.length > NAMED_SOURCES) names.push(`${count(sources.length - NAMED_SOURCES)} more`);
  return [
    `It goes for good, with its ${plural(queue.backlog, "message")}.`,
    queue.consumers > 0 && ` Its ${plural(queue.consumers, "consumer")} will be cancelled.`,
    sources.length > 0 && ` It is the dead message queue of ${names.join(", ")}.`,
  ];
}

function figures(queue) {
  const { max_consumers: limit } = queue.effective;
  return tiles({
    Backlog: count(queue.backlog),
    Ready: count(queue.ready),
    Unacknowledged: count(queue.unacked),
    "Awaiting retry": count(queue.retrying),
    Delayed: count(queue.delayed - queue.retrying),
    Size: size(queue.ready_bytes),
    Consumers: [count(queue.consumers), limit !== null && faint(` of ${count(limit)}`)],
  });
}

/** Shows the settings in force, and marks those that a policy has set. */
function summary(queue) {
  const { effective, policy, operator_policy: operatorPolicy } = queue;
  const marks = (name) => effective[name] !== queue[name] && [" ", badge("By policy", "accent")];
  const life = facts({
    Type: capital(queue.type),
    "Survives a restart": queue.durable ? "Yes" : "No",
    "Deleted with": queue.owned ? "Its connection" : queue.auto_delete && "Its last consumer",
    Policy: policy && link(policy, ["policies"], { search: policy }),
    "Operator policy":
      operatorPolicy && link(operatorPolicy, ["policies", "operator"], { search: operatorPolicy }),
    "Published since the start": count(queue.published),
  });
  const sections = [LIMITS, REDELIVERY, AMQP_OPTIONS].map((each) =>
    card(each.title, settingFacts(each.fields, effective, marks)),
  );
  const delivery = card("Delivery", settingFacts(ACCESS, effective, marks), life);
  return h("div.columns.two", {}, delivery, sections);
}

/** Bindings to `amq.mesh` are the subscriptions, and are listed as such. */
function bindings(view, name, editable) {
  const title = "AMQP bindings";
  const columns = [EXCHANGE, PATTERN, ...(editable ? [unbindColumn(view)] : [])];
  const load = (signal) =>
    Promise.all([
      api.get("bindings", { destination: name, limit: 10_000 }, signal),
      api.get(["queues", name], {}, signal),
    ]);
  const list = view.live(load, ([{ items }, queue]) => {
    const seen = items.filter((each) => each.kind === "queue" && each.exchange !== MESH);
    const hidden = view.caller.admin ? 0 : queue.bindings - seen.length;
    const words =
      hidden > 0
        ? `It has ${plural(hidden, "binding")} that you may not see.`
        : !seen.length && "None, but the default exchange reaches every queue by its name.";
    return [
      seen.length > 0 && table(title, columns, seen, bindingKey),
      words && h("p.faint", {}, words),
    ];
  });
  const add = editable && bindButton(view, { kind: "queue", name });
  return [h("div.heading", {}, h("h2", {}, title), add), list];
}

function purge(view, path, load) {
  confirm(view, {
    title: `Purge ${path[1]}?`,
    load,
    about: ({ ready, delayed }) =>
      `This drops ${plural(ready + delayed, "message")} for good. Those that consumers hold stay.`,
    action: "Purge queue",
    async submit() {
      const { purged } = await api.post([...path, "purge"]);
      toast(`Purged ${plural(purged, "message")}.`);
    },
  });
}
