// The namespace at a glance: alarms, traffic and backlog by protocol, and what was lost.

import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { capital, count, duration, reason, sentence, size } from "../app/format.js";
import { charts } from "../components/chart.js";
import { objectStoreCard } from "../components/objects.js";
import { card, facts, faint, heading, link, protocol, tiles } from "../components/parts.js";
import { column, figure, table } from "../components/table.js";

const LONGEST = 5;

export function overviewPage(view, traffic) {
  const [top, totals, ends] = [h("div.stack"), h("div.stack"), h("div")];
  const [history, node] = [charts(), h("div.contents")];
  traffic.watch(view, (overview, samples) => {
    patch(top, alarms(overview), counts(overview));
    history.show(samples);
    patch(totals, protocols(overview));
    patch(ends, losses(overview));
    const { object_store: objects } = overview.node;
    patch(node, card("Node", nodeFacts(overview)), objects && objectStoreCard(objects));
  });
  const longest = view.live(
    (signal) => api.get("queues", { sort: "-backlog", limit: LONGEST }, signal),
    ({ items }) => longestQueues(items.filter((queue) => queue.backlog > 0)),
  );
  const dead = view.live(
    (signal) => api.get("dead-queues", { sort: "-backlog", limit: LONGEST }, signal),
    ({ items }) => deadQueues(items.filter((queue) => queue.backlog > 0)),
  );
  const cards = [
    card("Longest queues", longest),
    card("Dead message queues", dead),
    card("Not delivered since the start", ends),
    node,
  ];
  return [heading("Overview"), top, history.element, totals, h("div.columns.two", {}, cards)];
}

function alarms(overview) {
  const alarm = ({ kind, detail }) =>
    h(
      "p.notice.bad",
      {},
      h("strong", {}, `${capital(kind.replaceAll("_", " "))} alarm. `),
      sentence(detail),
    );
  const unlisted = overview.alarms.length - LONGEST;
  const rest = unlisted > 0 && h("p.notice.bad", {}, `And ${count(unlisted)} more.`);
  return h(
    "section.stack",
    { "aria-label": "Alarms" },
    overview.alarms.slice(0, LONGEST).map(alarm),
    rest,
  );
}

function counts({ protocols, queues, topics, groups, alarms }) {
  const connections = Object.values(protocols).reduce((sum, each) => sum + each.connections, 0);
  return tiles({
    Connections: link(count(connections), ["connections"]),
    Queues: link(count(queues), ["queues"]),
    Topics: link(count(topics), ["topics"]),
    Groups: link(count(groups), ["groups"]),
    Alarms: alarms.length ? count(alarms.length) : "None",
  });
}

function protocols(overview) {
  const rows = Object.entries(overview.protocols).map(([name, totals]) => ({ name, ...totals }));
  const columns = [
    column("Since the start", (each) => protocol(each.name)),
    figure("Published", "published"),
    figure("Bytes in", "published_bytes", size),
    figure("Delivered", "delivered"),
    figure("Bytes out", "delivered_bytes", size),
    figure("Connections now", "connections"),
  ];
  return table("Totals by protocol", columns, rows, (each) => each.name);
}

function longestQueues(queues) {
  return queues.length ? backlogs(queues) : h("p.faint", {}, "No queue has messages waiting.");
}

function deadQueues(queues) {
  return queues.length ? backlogs(queues, "messages") : h("p.faint", {}, "None holds a message.");
}

function backlogs(queues, ...tab) {
  const entry = ({ name, backlog }) =>
    h(
      "div",
      { "data-key": name },
      h("dt", {}, link(name, ["queues", name, ...tab])),
      h("dd", {}, count(backlog)),
    );
  return h("dl.facts", {}, queues.map(entry));
}

function losses({ unrouted, discarded, dead_lettered: dead }) {
  const by = (fate, counts) =>
    Object.entries(counts).map(([why, number]) => [
      `${fate}: ${reason(why).toLowerCase()}`,
      number,
    ]);
  const all = [
    ["Matched no destination", unrouted],
    ...by("Dead", dead),
    ...by("Discarded", discarded),
  ];
  const some = all
    .filter(([, number]) => number > 0)
    .map(([label, number]) => [label, count(number)]);
  if (!some.length) return h("p", {}, faint("None since the broker started."));
  return facts(Object.fromEntries(some));
}

function nodeFacts({ node, time }) {
  return facts({
    "Up for": duration(time - node.started_at),
    Memory: size(node.memory_bytes),
    Stored: size(node.disk_used_bytes),
    "Disk free": node.disk_free_bytes !== null && size(node.disk_free_bytes),
    Mesh: node.mesh ? "On" : "Off",
  });
}
