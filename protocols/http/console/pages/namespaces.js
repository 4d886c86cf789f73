// Namespaces, with their quotas and how much of each is used.

import { go } from "../app/address.js";
import { api, create } from "../app/api.js";
import { h } from "../app/dom.js";
import * as format from "../app/format.js";
import { ask, confirm } from "../components/dialog.js";
import { openEditor } from "../components/editing.js";
import { NAME, choice, integer, names, size, text } from "../components/fields.js";
import { badge, button, faint, heading, link, placeholder, row } from "../components/parts.js";
import { actions, column, listing } from "../components/table.js";

const DEFAULT = "/";
const RELAY_MS = 3000;
const UNLIMITED = { placeholder: "No limit" };
const SETTINGS = [
  text("description", "Description", { blank: "", wide: true }),
  names("tags", "Tags", { placeholder: "None", hint: "With commas between." }),
  choice(
    "default_queue_type",
    "Default queue type",
    { classic: "Classic", quorum: "Quorum", stream: "Stream" },
    { hint: "For a queue that is declared without one." },
  ),
];
const SHARDS = integer("partition_shards", "Partition shards", {
  placeholder: "The broker's default",
  hint: "New topics are spread over so many. It can only rise.",
  blank: undefined,
  most: 256,
});
const QUOTAS = [
  integer("max_queues", "Most queues", UNLIMITED),
  integer("max_topics", "Most topics", UNLIMITED),
  integer("max_groups_per_topic", "Most groups a topic", UNLIMITED),
  integer("max_connections", "Most connections", UNLIMITED),
  size("max_storage_bytes", "Most storage", UNLIMITED),
  integer("max_publish_rate", "Most messages a second", { ...UNLIMITED, least: 1 }),
];

const tellSwitcher = () => dispatchEvent(new Event("namespaceschange"));

export function namespacesPage(view) {
  const { admin, namespace: current } = view.caller;
  const name = (space) => [
    link(space.name, [], { namespace: space.name }),
    space.name === DEFAULT && badge("Default"),
    space.name === current && badge("Current", "accent"),
    space.description && h("small", {}, space.description),
    space.partition_shards > 0 &&
      h("small", {}, format.plural(space.partition_shards, "partition shard")),
    space.node && h("small", {}, `on ${space.node}`),
  ];
  const changes = (space) =>
    row(
      button("Edit", () => edit(view, space), "small", `Edit ${space.name}`),
      space.name !== DEFAULT &&
        button("Delete", () => remove(view, space), "small danger", `Delete ${space.name}`),
    );
  const rate = ({ max_publish_rate: most }) =>
    most === null ? faint("No limit") : `${format.count(most)} a second`;
  return [
    heading("Namespaces", {
      about: "Each has its own queues, topics and subjects. AMQP calls it a virtual host.",
      actions: admin && button("New namespace", () => add(view), "primary"),
    }),
    listing(view, {
      noun: "namespaces",
      path: "namespaces",
      complete: withUse,
      empty: () => placeholder("No namespaces", "You may enter none. Ask an admin."),
      columns: [
        column("Name", name, "name"),
        usage("Queues", "queues"),
        usage("Topics", "topics"),
        usage("Connections", "connections"),
        usage("Storage", "storage_bytes", format.size),
        column("Publishing", rate),
        column("New queues", (space) => format.capital(space.default_queue_type)),
        ...(admin ? [actions(changes)] : []),
      ],
    }),
  ];
}

/** In a cluster, only the node that serves a namespace knows its use, and it may be away. */
function withUse(space, signal) {
  if (space.use || !space.node) return space;
  const patience = AbortSignal.any([signal, AbortSignal.timeout(RELAY_MS)]);
  return api.get(["namespaces", space.name], {}, patience).catch(() => space);
}

function usage(title, field, spell = format.count) {
  return column(title, (space) => {
    const [used, most] = [space.use?.[field], space[`max_${field}`]];
    const known = used !== undefined;
    const gauge =
      known &&
      h("meter", {
        value: used,
        max: most,
        high: most * 0.9,
        optimum: 0,
        "aria-label": `${title} used`,
      });
    return [
      known ? h("span.amount", {}, spell(used)) : faint("–"),
      most !== null && [faint(` of ${spell(most)}`), gauge],
    ];
  });
}

function add(view) {
  const submit = (_, { name, ...quotas }) => create("namespaces", name, quotas).then(tellSwitcher);
  const fields = [NAME, ...SETTINGS, SHARDS, ...QUOTAS];
  ask(view, { title: "New namespace", fields, action: "Create", submit });
}

function edit(view, { name }) {
  const fields = (space) => [...SETTINGS, { ...SHARDS, least: space.partition_shards }, ...QUOTAS];
  return openEditor(view, ["namespaces", name], fields);
}

function remove(view, { name }) {
  confirm(view, {
    title: `Delete ${name}?`,
    load: (signal) => api.get(["namespaces", name], {}, signal),
    about: ({ use }) => [
      `Its ${format.plural(use.queues, "queue")} and ${format.plural(use.topics, "topic")} go for good, `,
      `with its sessions and ${format.size(use.storage_bytes)} of messages. `,
      `That ends ${format.plural(use.connections, "connection")}.`,
    ],
    typed: name,
    action: "Delete namespace",
    async submit() {
      await api.delete(["namespaces", name]);
      if (name === view.caller.namespace) go(["namespaces"], { namespace: null });
      else tellSwitcher();
    },
  });
}
