// One queue: its summary, consumers, subscriptions and messages, dead ones included.

import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural, reason, size } from "../app/format.js";
import { EXCHANGE, PATTERN, bindingKey } from "../components/bindings.js";
import { consumerListing } from "../components/consumers.js";
import { ask, confirm } from "../components/dialog.js";
import { number, text } from "../components/fields.js";
import { ARRIVED, SIZE, SUBJECT, bodyColumn } from "../components/messages.js";
import {
  badge,
  button,
  card,
  code,
  facts,
  faint,
  heading,
  link,
  linkButton,
  placeholder,
  tabs,
  tiles,
  toast,
} from "../components/parts.js";
import {
  ACCESS,
  AMQP_OPTIONS,
  LIMITS,
  QUEUE,
  REDELIVERY,
  deleteButton,
  editButton,
  settingFacts,
} from "../components/settings.js";
import { subscriptions } from "../components/subscriptions.js";
import { column, figure, pager, table } from "../components/table.js";
import { topology } from "../components/topology.js";

const PAGE = 25;
const HEAVY_BYTES = 3 * 2 ** 20; // the broker ends a page early at 4 MB, headers included
const STATES = {
  ready: ["Ready"],
  held: ["Unacknowledged", "accent"],
  waiting: ["Awaiting retry", "warn"],
};

export function queuePage(view) {
  const name = view.names.queue;
  const path = ["queues", name];
  const load = (signal) => api.get(path, {}, signal);
  const loss = (queue) =>
    `It goes for good, with its ${plural(queue.ready + queue.unacked + queue.delayed, "message")}.`;
  const advice = [
    "Consume it over AMQP, subscribe to ",
    code(`$queue/${name}`),
    " over MQTT, or receive over REST.",
  ];
  return [
    heading(name, {
      parents: [link("Queues", ["queues"])],
      actions: [
        linkButton("Send", ["send"], { to: "queue", queue: name }),
        linkButton("Receive", ["receive"], { queue: name }),
        editButton(view, path, QUEUE),
        button("Purge", async () => purge(view, path, await load()), "danger"),
        deleteButton(view, "queue", path, ["queues"], loss),
      ],
    }),
    view.live(load, figures),
    tabs(view, path, {
      summary: () => view.live(load, summary),
      consumers: () => consumerListing(view, path, advice),
      subscriptions: () => [subscriptions(view, path), otherBindings(view, name)],
      routes: () => topology(view, "queue", name),
      messages: () => messages(view, path),
    }),
  ];
}

function figures(queue) {
  const most = queue.max_consumers !== null && faint(` of ${count(queue.max_consumers)}`);
  return tiles({
    Ready: count(queue.ready),
    Unacknowledged: count(queue.unacked),
    Delayed: count(queue.delayed),
    Size: size(queue.ready_bytes),
    Consumers: [count(queue.consumers), most],
  });
}

function summary(queue) {
  const life = facts({
    "Survives a restart": queue.durable ? "Yes" : "No",
    "Deleted with": queue.owned ? "Its connection" : queue.auto_delete && "Its last consumer",
    "Published since the start": count(queue.published),
  });
  const sections = [LIMITS, REDELIVERY, AMQP_OPTIONS].map((each) =>
    card(each.title, settingFacts(each.fields, queue)),
  );
  return h("div.columns.two", {}, card("Delivery", settingFacts(ACCESS, queue), life), sections);
}

/** Bindings to `amq.mesh` are the subscriptions, and are listed as such. */
function otherBindings(view, name) {
  return view.live(
    (signal) => api.get("bindings", { destination: name }, signal),
    ({ items }) => {
      const others = items.filter((each) => each.kind === "queue" && each.exchange !== "amq.mesh");
      const title = "AMQP bindings";
      return (
        others.length > 0 && [
          h("h2", {}, title),
          table(title, [EXCHANGE, PATTERN], others, bindingKey),
        ]
      );
    },
  );
}

function messages(view, path) {
  const region = h("div.stack");
  const starts = [{}]; // of this page and those before it
  const turn = (step) => () => {
    step();
    again();
  };

  function show({ messages: found }) {
    if (!found.length && starts.length > 1) return turn(() => starts.pop())();
    if (!found.length) {
      const send = linkButton("Send a message", ["send"], { to: "queue", queue: path[1] });
      return patch(
        region,
        placeholder(
          "No messages",
          "Those that wait here can be read without being consumed.",
          send,
        ),
      );
    }
    const page = found.slice(0, PAGE);
    const next = { priority: page.at(-1).priority, offset: page.at(-1).offset + 1 };
    const depth = starts.length;
    const dead = page.some((message) => message.deaths.length);
    const columns = [
      ARRIVED,
      SUBJECT,
      bodyColumn(view),
      column(dead ? "Died of" : "State", state),
      figure("Deliveries", "deliveries"),
      SIZE,
    ];
    patch(
      region,
      dead &&
        h(
          "div.notice.warn",
          {},
          "This queue holds dead messages.",
          button("Redrive", () => redrive(view, path)),
        ),
      table("Messages", columns, page, (message) => `${message.priority} ${message.offset}`),
      pager("In order of delivery. Looking consumes nothing.", {
        Previous: depth > 1 && turn(() => starts.splice(depth - 1)),
        Next: (found.length > PAGE || isHeavy(found)) && turn(() => (starts[depth] = next)),
      }),
    );
  }

  const load = (signal) =>
    api.get([...path, "messages"], { ...starts.at(-1), limit: PAGE + 1 }, signal);
  const again = view.poll(load, show);
  return region;
}

const isHeavy = (page) => page.reduce((sum, each) => sum + each.size, 0) > HEAVY_BYTES;

function state({ state: stage, deaths: [death] }) {
  if (!death || stage !== "ready") return badge(...STATES[stage]);
  return [badge(reason(death.reason), "bad"), " in ", death.queue];
}

function purge(view, path, queue) {
  const waiting = plural(queue.ready + queue.delayed, "message");
  confirm(view, {
    title: `Purge ${queue.name}?`,
    about: `This drops ${waiting} for good. Those that consumers hold stay.`,
    action: "Purge queue",
    async submit() {
      const { purged } = await api.post([...path, "purge"]);
      toast(`Purged ${plural(purged, "message")}.`);
    },
  });
}

function redrive(view, path) {
  ask(view, {
    title: "Redrive dead messages",
    about: "They leave this queue, and are delivered afresh.",
    fields: [
      text("to", "To queue", { placeholder: "Where each one died", suggest: () => "queues" }),
      number("max", "At most", { placeholder: "All" }),
    ],
    action: "Redrive",
    async submit(order) {
      const { moved, skipped } = await api.post([...path, "redrive"], order);
      const left = ` ${count(skipped)} stayed: their origin is unknown, gone, full or forbidden.`;
      toast(`Redrove ${plural(moved, "message")}.${skipped ? left : ""}`, skipped > 0 && "bad");
    },
  });
}
