// Rate quotas by user, client id or address, as Kafka's client quotas have them.

import { api } from "../app/api.js";
import { count, size as bytes } from "../app/format.js";
import { ask } from "../components/dialog.js";
import { size, text } from "../components/fields.js";
import { button, closed, code, faint, heading, placeholder } from "../components/parts.js";
import { actions, column, figure, listing } from "../components/table.js";

const DEFAULT = "<default>"; // Kafka's word for an entity that REST gives the empty name
const PARTS = { user: "User", client_id: "Client id", ip: "Address" };
const OTHERS = ["request_percentage", "controller_mutation_rate", "connection_creation_rate"];
const UNLIMITED = { placeholder: "No limit", least: 1 };
const RATES = [
  size("publish_bytes_per_second", "Most published a second", UNLIMITED),
  size("consume_bytes_per_second", "Most consumed a second", UNLIMITED),
];

export function quotasPage(view) {
  const { admin } = view.caller;
  const about = `Clients that pass a rate are slowed. The name ${DEFAULT} is all who have no other.`;
  return [
    heading("Quotas", {
      about,
      actions: admin && button("New quota", () => add(view), "primary"),
    }),
    admin ? quotas(view) : closed("see quotas"),
  ];
}

function quotas(view) {
  const part = ([name, title]) =>
    column(title, (each) => (each[name] === null ? faint("–") : code(each[name] || DEFAULT)));
  const rate = (amount) => (amount === null ? "–" : bytes(amount));
  const others = (each) =>
    OTHERS.filter((name) => each[name] !== null)
      .map((name) => `${name}: ${count(each[name])}`)
      .join(", ") || faint("–");
  const change = (each) => button("Edit", () => edit(view, each), "small", `Edit ${nameOf(each)}`);
  return listing(view, {
    noun: "quotas",
    path: "quotas",
    key: (each) => JSON.stringify(entityOf(each)),
    empty: () => placeholder("No quotas", "Add one here, or with kafka-configs."),
    columns: [
      ...Object.entries(PARTS).map(part),
      ...RATES.map(({ name, label }) => figure(label, name, rate)),
      column("Kafka's others", others),
      actions(change),
    ],
  });
}

const entityOf = ({ user, client_id, ip }) => ({ user, client_id, ip });

const nameOf = (quota) =>
  Object.values(entityOf(quota))
    .filter((name) => name !== null)
    .map((name) => name || DEFAULT)
    .join(", ");

function add(view) {
  const read = (given) => (given.trim() === DEFAULT ? "" : given.trim() || null);
  const parts = ["user", "client_id"].map((name) =>
    text(name, PARTS[name], { placeholder: "Any", read }),
  );
  const submit = (_, changes) => api.put("quotas", changes);
  ask(view, { title: "New quota", fields: [...parts, ...RATES], action: "Create", submit });
}

function edit(view, quota) {
  ask(view, {
    title: `Quotas of ${nameOf(quota)}`,
    about: "Clear a rate to remove it.",
    fields: RATES,
    values: quota,
    action: "Save",
    submit: (_, changes) => api.put("quotas", { ...entityOf(quota), ...changes }),
  });
}
