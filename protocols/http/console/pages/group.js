// One group on one topic: its lag by partition, its consumers, and resetting it.

import { Problem, api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count, plural } from "../app/format.js";
import { rightsTo } from "../app/rights.js";
import { consumerListing, memberListing } from "../components/consumers.js";
import { ask } from "../components/dialog.js";
import { deleteButton, editButton } from "../components/editing.js";
import { choice, integer, moment, pairs } from "../components/fields.js";
import {
  badge,
  button,
  card,
  heading,
  link,
  linkButton,
  placeholder,
  tabs,
  tiles,
  toast,
  warnings,
} from "../components/parts.js";
import {
  DEAD_LETTERS,
  GROUP,
  REDELIVERY,
  changeable,
  settingFacts,
} from "../components/settings.js";
import { column, figure, table } from "../components/table.js";

export function groupPage(view) {
  const { topic, group: name } = view.names;
  const path = ["topics", topic, "groups", name];
  const load = (signal) => api.get(path, {}, signal);
  const [buttons, figures, parts] = [h("div.row"), h("div.stack"), h("div.stack")];
  const progress = () => view.live(load, lags);

  // Only a shared group has settings to show, and the address does not tell its kind.
  function furnish(group) {
    groupActions(view, path, group).then((offered) => buttons.append(...offered.filter(Boolean)));
    const advice = "Receive over REST, or join it with a Kafka share consumer.";
    const own =
      group.kind === "kafka"
        ? { consumers: () => memberListing(view, path) }
        : {
            consumers: () => consumerListing(view, path, advice),
            settings: () => view.live(load, settings),
          };
    parts.append(...tabs(view, ["groups", topic, name], { progress, ...own }));
  }

  view.poll(load, (group) => {
    const { backlog, unacked, consumers, state } = group;
    patch(
      figures,
      tiles({
        Lag: count(backlog),
        Unacknowledged: !state && count(unacked),
        Consumers: count(consumers),
        State: state,
      }),
      warnings(group.warnings),
    );
    if (!parts.childElementCount) furnish(group);
  });

  return [
    heading(name, {
      parents: [link("Groups", ["groups"]), link(topic, ["topics", topic, "groups"])],
      actions: buttons,
    }),
    figures,
    parts,
  ];
}

async function groupActions(view, path, { name, topic, kind, owned }) {
  const asked = [rightsTo(view, "group", name), rightsTo(view, "topic", topic)];
  const [may, mayOnTopic] = await Promise.all(asked);
  const shared = kind === "shared";
  const reads = may("read") && mayOnTopic("read");
  // Any reader may consume through a shared group that nobody owns, but not change it.
  const changes = reads && (!shared || owned || may("manage") || mayOnTopic("manage"));
  const fields = (group) => changeable([...GROUP, REDELIVERY], group);
  return [
    shared && reads && linkButton("Receive", ["receive"], { from: "group", topic, group: name }),
    shared && changes && editButton(view, path, fields, { ...DEAD_LETTERS, preview: true }),
    changes && button("Reset", async () => reset(view, path, await api.get(path))),
    changes && deleteButton(view, "group", path, ["topics", topic, "groups"], loss),
  ];
}

function loss({ topic, kind, backlog, consumers }) {
  return [
    `Its place in ${topic} is forgotten`,
    backlog > 0 && `, with ${plural(backlog, "message")} still to go`,
    ". The topic's messages stay.",
    consumers > 0 && ` It has ${plural(consumers, "consumer")} now.`,
    consumers > 0 && kind === "kafka" && " Those that read this topic must stop first.",
  ];
}

function settings(group) {
  const redelivery = card(REDELIVERY.title, settingFacts(REDELIVERY.fields, group));
  return h("div.columns.two", {}, card("Delivery", settingFacts(GROUP, group)), redelivery);
}

function lags({ topic, offsets, mode }) {
  if (mode === "broadcasting")
    return placeholder(
      "No common position",
      "Each consumer of a broadcasting group keeps its own.",
    );
  const browse = ({ partition, offset, committed }) => [
    link(`Partition ${partition}`, ["topics", topic, "messages"], { partition, offset }),
    committed === false && badge("Nothing committed", "warn"),
  ];
  const columns = [
    column("Partition", browse),
    figure("Position", "offset"),
    figure("End", "end"),
    figure("Lag", "backlog"),
  ];
  return table("Lag by partition", columns, offsets, (each) => each.partition);
}

function reset(view, path, group) {
  const only = (kind) => ({ required: true, when: (texts) => texts.position === kind });
  const offsets = pairs("offsets", "Offsets", {
    ...only("offsets"),
    hint: "partition: offset, one a line.",
  });
  const numbers = (given) =>
    Object.fromEntries(
      Object.entries(offsets.read(given)).map(([partition, offset]) => [
        partition,
        integer().read(offset),
      ]),
    );
  const order = (values) => ({ to: values[values.position] ?? values.position });
  async function foresee(values) {
    const { skipped, repeated } = await api.post([...path, "reset", "preview"], order(values));
    const notes = [
      skipped > 0 && `This skips ${plural(skipped, "message")}, which the group will never get.`,
      repeated > 0 && `This delivers ${plural(repeated, "message")} again.`,
    ];
    return { notes: notes.filter(Boolean) };
  }
  if (group.kind === "kafka" && group.consumers > 0) {
    throw new Error(
      `A Kafka group cannot be reset while it has members. It has ${group.consumers}.`,
    );
  }
  ask(view, {
    title: `Reset ${group.name}?`,
    foresee: (values) => foresee(values).catch(() => ({})), // submitting names the field at fault
    about: "Going back delivers messages again; going forward skips them. No other group moves.",
    fields: [
      choice("position", "Move to", {
        earliest: "The earliest message",
        latest: "The end",
        time: "A time",
        offsets: "Offsets",
      }),
      moment("time", "Local time", only("time")),
      { ...offsets, read: numbers },
    ],
    values: {
      offsets: Object.fromEntries(group.offsets.map((each) => [each.partition, each.offset])),
    },
    action: "Reset group",
    tone: "danger solid",
    async submit(values) {
      await api.post([...path, "reset"], order(values)).catch((problem) => {
        throw new Problem({ detail: problem.message, field: problem.field && values.position });
      });
      toast(`Reset ${group.name}.`);
    },
  });
}
