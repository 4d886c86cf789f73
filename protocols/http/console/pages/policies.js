// Policies and operator policies: settings for the queues and exchanges whose names match.

import { api, create } from "../app/api.js";
import { h } from "../app/dom.js";
import { ask, confirm } from "../components/dialog.js";
import { lossOf, openEditor } from "../components/editing.js";
import { NAME, choice, integer, literal, pairs } from "../components/fields.js";
import {
  badge,
  button,
  chips,
  code,
  heading,
  placeholder,
  row,
  tabs,
} from "../components/parts.js";
import { actions, column, figure, listing, table } from "../components/table.js";

const APPLY_TO = {
  all: "Queues, streams and exchanges",
  queues: "Queues and streams",
  classic_queues: "Classic queues",
  quorum_queues: "Quorum queues",
  streams: "Streams",
  exchanges: "Exchanges",
};
const KINDS = {
  policies: { collection: "policies", noun: "policy", operator: false },
  operator: { collection: "operator-policies", noun: "operator policy", operator: true },
};

export function policiesPage(view) {
  const about =
    "Settings by name. Of the policies that match, the one of highest priority applies.";
  return [
    heading("Policies", { about }),
    tabs(view, ["policies"], {
      policies: () => policies(view, KINDS.policies),
      operator: () => policies(view, KINDS.operator),
      keys: () => view.live(loadKeys, keyTable),
    }),
  ];
}

const loadKeys = (signal) => api.get("policy-keys", {}, signal);

function policies(view, kind) {
  const { collection, noun, operator } = kind;
  const changeable = view.caller.admin || !operator;
  const pattern = (each) => [code(each.pattern), h("small", {}, APPLY_TO[each.apply_to])];
  const settings = ({ definition, inert }) => [
    chips(Object.entries(definition).map(([key, value]) => `${key}: ${written(value)}`)),
    inert.length > 0 && badge(`No effect: ${inert.join(", ")}`, "warn"),
  ];
  const changes = ({ name }) =>
    row(
      button("Edit", () => edit(view, kind, name), "small", `Edit ${name}`),
      button("Delete", () => remove(view, kind, name), "small danger", `Delete ${name}`),
    );
  const advice = operator
    ? "An operator policy sets limits that no policy or argument can raise."
    : "A policy gives limits, retries or dead-lettering to queues, with no change to their clients.";
  return listing(view, {
    noun: collection.replace("-", " "),
    path: collection,
    action: changeable && button(`New ${noun}`, () => add(view, kind), "primary"),
    empty: () => placeholder(`No ${collection.replace("-", " ")}`, advice),
    columns: [
      column("Name", (each) => each.name, "name"),
      column("Pattern", pattern, "pattern"),
      column("Settings", settings),
      figure("Priority", "priority"),
      figure("Governs", "matches"),
      ...(changeable ? [actions(changes)] : []),
    ],
  });
}

function keyTable(keys) {
  const columns = [
    column("Key", (each) => code(each.key)),
    column("Meaning", (each) => each.meaning),
    column("Value", (each) => (each.choices.length ? chips(each.choices) : each.type)),
    column("Operator", (each) => (each.operator ? "Yes" : "No")),
    column("Not for", (each) => chips(each.excludes)),
  ];
  return table("Policy keys", columns, keys, (each) => each.key);
}

async function fields({ operator }) {
  const types = new Map((await loadKeys()).map((each) => [each.key, each.type]));
  const texts = pairs();
  const typed = ([key, value]) => [key, types.get(key) === "string" ? value : parsed(value)];
  const mapped = (values, change) => Object.fromEntries(Object.entries(values).map(change));
  const { all, exchanges, ...ofQueues } = APPLY_TO;
  return [
    literal("pattern", "Pattern", {
      required: true,
      wide: true,
      hint: "A regular expression over names, such as ^orders\\.",
    }),
    choice("apply_to", "Applies to", operator ? ofQueues : APPLY_TO),
    integer("priority", "Priority", { placeholder: "0", blank: 0, least: -(2 ** 31) }),
    pairs("definition", "Settings", {
      required: true,
      hint: "One a line, such as max-length: 1000. The Keys tab lists them all.",
      read: (text) => mapped(texts.read(text), typed),
      write: (values) => texts.write(mapped(values, ([key, value]) => [key, written(value)])),
    }),
  ];
}

const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** A number, a flag or a list. Other text is left for the broker to judge. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

async function add(view, kind) {
  async function foresee({ name, ...policy }) {
    if (!name || !policy.pattern || !policy.definition) return {};
    const outlook = await api.post([kind.collection, name, "preview"], policy);
    return { notes: outlook.warnings, loss: lossOf(outlook) };
  }
  ask(view, {
    title: `New ${kind.noun}`,
    fields: [NAME, ...(await fields(kind))],
    action: "Create",
    foresee,
    submit: ({ name, ...policy }) => create(kind.collection, name, policy),
  });
}

async function edit(view, kind, name) {
  return openEditor(view, [kind.collection, name], await fields(kind), { preview: true });
}

function remove(view, { collection, noun }, name) {
  const about = (outlook) => [
    "What it governs falls to the next policy that matches, if there is one. ",
    h("strong", {}, lossOf(outlook)?.text),
  ];
  confirm(view, {
    title: `Delete ${name}?`,
    load: (signal) => api.post([collection, name, "preview"], { delete: true }, signal),
    about,
    action: `Delete ${noun}`,
    submit: () => api.delete([collection, name]),
  });
}
