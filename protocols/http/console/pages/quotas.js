// Rate quotas by user, client id or address, as Kafka's client quotas have them.

import { api, outdated } from "../app/api.js";
import { h } from "../app/dom.js";
import { ask, confirm } from "../components/dialog.js";
import { choice, integer, number, size, text } from "../components/fields.js";
import { button, code, faint, heading, placeholder, row } from "../components/parts.js";
import { actions, column, listing } from "../components/table.js";

const DEFAULT = "<default>"; // Kafka's word for an entity that REST gives the empty name
const PARTS = { user: "User", client_id: "Client id", ip: "Address" };
const UNLIMITED = { placeholder: "No limit", least: 1 };
const FRACTION = { ...UNLIMITED, least: 0.001 };
const OF_CLIENT = { when: ({ by }) => by !== "ip" };
const OF_ADDRESS = { when: ({ by }) => by === "ip" };

const BYTE_RATES = [
  size("publish_bytes_per_second", "Most published a second", UNLIMITED),
  size("consume_bytes_per_second", "Most consumed a second", UNLIMITED),
];
const KAFKA_RATES = [
  number("request_percentage", "Most of the broker's time, in %", FRACTION),
  number("controller_mutation_rate", "Most partitions changed a second", FRACTION),
];
const CONNECTION_RATE = integer("connection_creation_rate", "Most connections a second", UNLIMITED);
const RATES = [...BYTE_RATES, ...KAFKA_RATES, CONNECTION_RATE];

export function quotasPage(view) {
  const about = `Clients that pass a rate are slowed. The name ${DEFAULT} is all who have no other.`;
  const adding = button("New quota", () => add(view), "primary");
  return [heading("Quotas", { about, actions: adding }), quotas(view)];
}

function quotas(view) {
  const line = (label, value) => h("div.right", {}, faint(label), " ", value);
  const whom = (quota) =>
    Object.entries(PARTS)
      .filter(([name]) => quota[name] !== null)
      .map(([name, label]) => line(label, code(quota[name] || DEFAULT)));
  const rates = (quota) =>
    RATES.filter(({ name }) => quota[name] !== null).map(({ name, label, write }) =>
      line(label, write(quota[name])),
    );
  const changes = (quota) =>
    row(
      button("Edit", () => edit(view, quota), "small", `Edit ${nameOf(quota)}`),
      button("Delete", () => remove(view, quota), "small danger", `Delete ${nameOf(quota)}`),
    );
  return listing(view, {
    noun: "quotas",
    path: "quotas",
    key: keyOf,
    empty: () => placeholder("No quotas", "Add one here, or with kafka-configs."),
    columns: [column("For", whom), column("Limits", rates), actions(changes)],
  });
}

const entityOf = ({ user = null, client_id = null, ip = null }) => ({ user, client_id, ip });
const keyOf = (quota) => JSON.stringify(entityOf(quota));

const nameOf = (quota) =>
  Object.values(entityOf(quota))
    .filter((name) => name !== null)
    .map((name) => name || DEFAULT)
    .join(", ");

/** Quotas have no ETag, so a form looks again before it saves. */
async function current(quota) {
  const search = Object.values(entityOf(quota)).find(Boolean);
  const { items } = await api.get("quotas", { search, limit: 10_000 });
  return items.find((each) => keyOf(each) === keyOf(quota));
}

function add(view) {
  const read = (given) => (given.trim() === DEFAULT ? "" : given.trim() || null);
  const part = (name, options) => text(name, PARTS[name], { read, ...options });
  async function submit(_, { by, ...quota }) {
    if (RATES.every(({ name }) => !quota[name])) throw new Error("Give at least one limit.");
    if (await current(quota)) throw new Error(`${nameOf(quota)} has quotas already. Edit those.`);
    await api.put("quotas", quota);
  }
  const fields = [
    choice(
      "by",
      "For",
      { client: "A user, a client id or both", ip: "An address" },
      { wide: true },
    ),
    ...["user", "client_id"].map((name) => part(name, { placeholder: "Any", ...OF_CLIENT })),
    part("ip", { required: true, ...OF_ADDRESS }),
    ...[...BYTE_RATES, ...KAFKA_RATES].map((field) => ({ ...field, ...OF_CLIENT })),
    { ...CONNECTION_RATE, ...OF_ADDRESS },
  ];
  ask(view, { title: "New quota", fields, action: "Create", submit });
}

const ratesOf = ({ ip }) => (ip === null ? [...BYTE_RATES, ...KAFKA_RATES] : [CONNECTION_RATE]);

function edit(view, quota) {
  async function submit(_, changes) {
    const now = await current(quota);
    if (JSON.stringify(now) !== JSON.stringify(quota)) throw outdated(!now);
    await api.put("quotas", { ...entityOf(quota), ...changes });
  }
  ask(view, {
    title: `Quotas of ${nameOf(quota)}`,
    about: "Clear a limit to remove it.",
    fields: ratesOf(quota),
    values: quota,
    action: "Save",
    submit,
  });
}

function remove(view, quota) {
  const none = Object.fromEntries(ratesOf(quota).map(({ name }) => [name, null]));
  confirm(view, {
    title: `Delete the quotas of ${nameOf(quota)}?`,
    about: "The default quotas apply instead, if there are any.",
    action: "Delete quotas",
    submit: () => api.put("quotas", { ...entityOf(quota), ...none }),
  });
}
