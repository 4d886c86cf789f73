// A queue's messages, delayed ones too, and redriving the dead among them.

import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural, reason } from "../app/format.js";
import { may } from "../app/rights.js";
import { ask } from "./dialog.js";
import { integer, text } from "./fields.js";
import { ARRIVED, SIZE, SUBJECT, bodyColumn, deliveries, moment } from "./messages.js";
import { badge, button, linkButton, placeholder, toast } from "./parts.js";
import { column, pager, table } from "./table.js";

const PAGE = 25;
const STATES = {
  ready: ["Ready"],
  held: ["Unacknowledged", "accent"],
  waiting: ["Awaiting retry", "warn"],
  dying: ["Being dead-lettered", "bad"],
};
const STAYED = {
  full: "would push others out of a full queue",
  gone: "died in a queue or group that is gone",
  forbidden: "died where you may not write",
  not_dead: "not dead",
};

/** Finds the queue among those that take dead letters, and gives whose it takes. */
export async function deadLetterSources(name, signal) {
  const { items } = await api.get("dead-queues", { search: name, limit: 10_000 }, signal);
  return items.find((each) => each.name === name)?.sources ?? [];
}

/** Pages forwards by each answer's `next(answer)`, and backwards by where each page began. */
function paged(view, path, { render, next, empty, about }) {
  const region = h("div.stack");
  let starts = [{}];
  const turn = (pages) => () => {
    starts = pages;
    return again();
  };
  function show(answer) {
    const back = starts.length > 1 && turn(starts.slice(0, -1));
    if (!answer.messages.length) return back ? back() : patch(region, empty());
    const onward = next(answer);
    const steps = { Previous: back, Next: onward && turn([...starts, onward]) };
    patch(region, render(answer.messages), pager(about, steps));
  }
  const load = (signal) => api.get(path, { ...starts.at(-1), limit: PAGE }, signal);
  const again = view.poll(load, show);
  return region;
}

export function queuedMessages(view, path, maySend) {
  const name = path[1];
  const advice = "Those that wait here can be read without being consumed.";
  const send = () =>
    maySend && linkButton("Send a message", ["send"], { to: "queue", queue: name });
  let takesDead = false;
  deadLetterSources(name, view.signal).then(
    (sources) => (takesDead = sources.length > 0) && view.refresh(),
    () => {}, // the messages' own poll shows the failure
  );
  function render(messages) {
    const dead = messages.some((message) => message.dead);
    const columns = [
      ARRIVED,
      SUBJECT,
      bodyColumn(view),
      column("State", state),
      { ...column("Deliveries", deliveries), kind: "number" },
      SIZE,
    ];
    const words = dead ? "This queue holds dead messages." : "This queue takes dead messages.";
    const action = may(view, "write") && button("Redrive", () => redrive(view, path));
    return [
      (dead || takesDead) && h("div.notice.warn", {}, words, action),
      table("Messages", columns, messages, (each) => `${each.priority} ${each.offset}`),
    ];
  }
  return paged(view, [...path, "messages"], {
    render,
    next({ messages, more }) {
      const { priority, offset } = messages.at(-1);
      return more && { priority, offset: offset + 1 };
    },
    empty: () => placeholder("No messages", advice, send()),
    about: "In order of delivery. Looking consumes nothing.",
  });
}

export function delayedMessages(view, path) {
  const due = column("Due", (message) => moment(message.due_at));
  const columns = [due, SUBJECT, bodyColumn(view), ARRIVED, SIZE];
  const advice = "These are held by x-delay. Those that await a retry are under Messages.";
  return paged(view, [...path, "delayed"], {
    render: (all) => table("Delayed messages", columns, all, (each) => all.indexOf(each)),
    next: ({ next }) => next && { after: next },
    empty: () => placeholder("No delayed messages", advice),
    about: "The soonest first. Each joins the back of the queue when it is due.",
  });
}

function state({ state: stage, dead, deaths: [death] }) {
  if (dead && stage === "ready") return [badge(reason(death.reason), "bad"), " in ", death.queue];
  return [badge(...STATES[stage]), death && !dead && badge("Died before")];
}

function redrive(view, path) {
  ask(view, {
    title: "Redrive dead messages",
    about: "They leave this queue, and are delivered afresh. Other messages stay where they are.",
    fields: [
      text("to", "To queue", { placeholder: "Where each one died", suggest: () => "queues" }),
      integer("max", "At most", { placeholder: "All", least: 1 }),
    ],
    action: "Redrive",
    async submit(order) {
      const { moved, reasons = {} } = await api.post([...path, "redrive"], order);
      const stayed = Object.entries(reasons).map(
        ([why, n]) => ` ${count(n)} stayed: ${STAYED[why]}.`,
      );
      const failed = Object.keys(reasons).some((why) => why !== "not_dead");
      toast(`Redrove ${plural(moved, "message")}.${stayed.join("")}`, failed && "bad");
    },
  });
}
