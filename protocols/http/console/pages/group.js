// One group on one topic: its lag by partition, its consumers, and resetting it.

import { Problem, api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count } from "../app/format.js";
import { consumerListing } from "../components/consumers.js";
import { ask } from "../components/dialog.js";
import { choice, moment, number, pairs } from "../components/fields.js";
import {
  button,
  card,
  heading,
  link,
  linkButton,
  placeholder,
  tabs,
  tiles,
  toast,
} from "../components/parts.js";
import {
  GROUP,
  REDELIVERY,
  deleteButton,
  editButton,
  settingFacts,
} from "../components/settings.js";
import { column, figure, table } from "../components/table.js";

export function groupPage(view) {
  const { topic, group: name } = view.names;
  const path = ["topics", topic, "groups", name];
  const load = (signal) => api.get(path, {}, signal);
  const [sharedActions, figures, parts] = [h("div.row"), h("div"), h("div.stack")];
  const progress = () => view.live(load, lags);

  // Only a shared group has settings and consumers to show, and the address does not tell its kind.
  function furnish(group) {
    if (group.kind === "kafka") return parts.append(progress());
    const receive = linkButton("Receive", ["receive"], { from: "group", topic, group: name });
    sharedActions.append(receive, editButton(view, path, [...GROUP, REDELIVERY]));
    const advice = "Receive over REST, or join it with a Kafka share consumer.";
    const consumers = () => consumerListing(view, path, advice);
    parts.append(
      ...tabs(view, ["groups", topic, name], {
        progress,
        consumers,
        settings: () => view.live(load, settings),
      }),
    );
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
    );
    if (!parts.childElementCount) furnish(group);
  });

  const loss = () => `Its place in ${topic} is forgotten. The topic's messages stay.`;
  return [
    heading(name, {
      parents: [link("Groups", ["groups"]), link(topic, ["topics", topic, "groups"])],
      actions: [
        sharedActions,
        button("Reset", async () => reset(view, path, await load())),
        deleteButton(view, "group", path, ["topics", topic, "groups"], loss),
      ],
    }),
    figures,
    parts,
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
  const browse = ({ partition, offset }) =>
    link(`Partition ${partition}`, ["topics", topic, "messages"], { partition, offset });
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
        number().read(offset),
      ]),
    );
  ask(view, {
    title: `Reset ${group.name}?`,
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
      const to = values[values.position] ?? values.position;
      await api.post([...path, "reset"], { to }).catch((problem) => {
        throw new Problem({ detail: problem.message, field: problem.field && values.position });
      });
      toast(`Reset ${group.name}.`);
    },
  });
}
