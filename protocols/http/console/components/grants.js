// What a user or a role is granted: patterns, RabbitMQ's expressions, roles, tags and quotas.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital } from "../app/format.js";
import { ask, confirm } from "./dialog.js";
import {
  PATTERN_HINT,
  checkbox,
  integer,
  lines,
  literal,
  names,
  patterns,
  section,
  size,
  text,
} from "./fields.js";
import { button, card, chips, code, facts, faint, link, row, warnings } from "./parts.js";
import { settingFacts } from "./settings.js";
import { actions, column, table } from "./table.js";

const RIGHTS = {
  read: "May read",
  write: "May write",
  manage: "May manage",
  describe: "May describe",
};
const HINTS = {
  read: `One pattern a line. ${PATTERN_HINT} The level %u is the user, and %c the client id.`,
  describe: "Sees names, settings, counts and lag, but no message.",
};
const EXPRESSIONS = { configure: "Configure", write: "Write", read: "Read" };
const LIMITED = { when: ({ admin }) => !admin };
const UNLIMITED = { placeholder: "No limit" };

const TOPIC_PARTS = ["exchange", "write", "read"];
const QUOTED = /^"(?:[^"\\]|\\.)*"$/;

/** A line for each exchange. A part that is empty or has a space is a JSON string. */
const TOPIC_PERMISSIONS = lines("topic_permissions", "Topic permissions", {
  placeholder: "Any routing key",
  hint: 'One a line: an exchange, then the write and read expressions. "" is an empty one.',
  read: (given) => lines().read(given).map(topicPermission),
  write: (list) =>
    list.map((each) => TOPIC_PARTS.map((part) => quoted(each[part])).join(" ")).join("\n"),
});

const quoted = (part) => (/^[^\s"]\S*$/.test(part) ? part : JSON.stringify(part));

function topicPermission(line) {
  const parts = line.match(/"(?:[^"\\]|\\.)*"|\S+/g);
  if (parts.length !== 3) throw new Error(`Write “${line}” as exchange, write and read.`);
  const values = parts.map((part) => (QUOTED.test(part) ? JSON.parse(part) : part));
  return Object.fromEntries(TOPIC_PARTS.map((part, index) => [part, values[index]]));
}

const RULES = [
  ...Object.entries(RIGHTS).map(([right, label]) =>
    patterns(right, label, { ...LIMITED, placeholder: "Nothing", hint: HINTS[right] }),
  ),
  section("RabbitMQ's permissions", [
    ...Object.entries(EXPRESSIONS).map(([right, label]) =>
      literal(`${right}_expression`, `${label} expression`, { placeholder: "Nothing", blank: "" }),
    ),
    TOPIC_PERMISSIONS,
  ]),
];

const QUOTAS = section("Quotas", [
  integer("max_connections", "Most connections", UNLIMITED),
  integer("max_channels", "Most AMQP channels", UNLIMITED),
  size("publish_bytes_per_second", "Most published a second", { ...UNLIMITED, least: 1 }),
  size("consume_bytes_per_second", "Most consumed a second", { ...UNLIMITED, least: 1 }),
]);

/** `home` is the field of the namespace in which the rules apply. */
export const grantFields = (home) => [
  checkbox("admin", "Admin", { hint: "An admin may do anything, in every namespace." }),
  home,
  names("roles", "Roles", { placeholder: "None", hint: "With commas between." }),
  names("tags", "Tags", { placeholder: "None", hint: "monitoring, management or policymaker." }),
  ...RULES,
  QUOTAS,
];

/** A form has each of RabbitMQ's three expressions as a field, and REST has them together. */
export const GRANT_FORM = {
  prepare(rules) {
    const spread = Object.entries(rules.permissions ?? {});
    return { ...rules, ...Object.fromEntries(spread.map(([it, re]) => [`${it}_expression`, re])) };
  },
  adjust(changes, before, all) {
    const plain = Object.entries(changes).filter(([name]) => !name.endsWith("_expression"));
    if (plain.length === Object.keys(changes).length) return changes;
    const three = Object.keys(EXPRESSIONS).map((right) => [right, all[`${right}_expression`]]);
    const permissions = three.some(([, each]) => each) ? Object.fromEntries(three) : null;
    return { ...Object.fromEntries(plain), permissions };
  },
};

/** A line for each right that is held, in either spelling. */
export const RIGHTS_COLUMN = column("Rights", (grant) => {
  if (grant.admin) return faint("Everything");
  const lists = Object.keys(RIGHTS).map((right) => [capital(right), grant[right] ?? []]);
  const held = [...lists, ["RabbitMQ", expressions(grant)]].filter(([, list]) => list.length);
  const line = ([label, list]) => h("div.right", {}, faint(label), " ", chips(list, 3));
  return held.length ? held.map(line) : faint("–");
});

export const roleLinks = (roles) =>
  roles.length
    ? h(
        "span.chips",
        {},
        roles.map((role) => link(code(role), ["roles", role])),
      )
    : faint("–");

/** Shows the user or role at `path`, beside the card `first`. */
export function grantCards(view, path, grant, first) {
  const quotas = card(QUOTAS.title, settingFacts(QUOTAS.fields, grant));
  return [
    warnings(grant.warnings),
    h("div.columns", {}, first, card("Permissions", ruleFacts(grant)), quotas),
    !grant.admin && otherNamespaces(view, path, grant),
  ];
}

function ruleFacts(rules) {
  const rights = Object.entries(RIGHTS).map(([right, label]) => [
    label,
    rules.admin ? "Everything" : chips(rules[right]),
  ]);
  const rabbit = expressions(rules);
  return facts({ ...Object.fromEntries(rights), RabbitMQ: rabbit.length > 0 && chips(rabbit) });
}

function expressions({ permissions, topic_permissions: byExchange = [] }) {
  const spelt = (rules, prefix = "") =>
    Object.keys(EXPRESSIONS)
      .filter((right) => rules?.[right])
      .map((right) => `${prefix}${right} ${rules[right]}`);
  return [...spelt(permissions), ...byExchange.flatMap((it) => spelt(it, `${it.exchange}: `))];
}

function otherNamespaces(view, path, grant) {
  const { admin } = view.caller;
  const rows = Object.entries(grant.namespaces).map(([name, rules]) => ({ name, ...rules }));
  const changes = ({ name }) =>
    row(
      button("Edit", () => editRules(view, path, name), "small", `Edit the rights in ${name}`),
      button(
        "Remove",
        () => removeRules(view, path, name),
        "small",
        `Remove the rights in ${name}`,
      ),
    );
  const columns = [
    column("Namespace", (each) => each.name),
    RIGHTS_COLUMN,
    ...(admin ? [actions(changes)] : []),
  ];
  const add = admin && button("Add a namespace", () => editRules(view, path));
  return [
    h("div.heading", {}, h("h2", {}, "Other namespaces"), add),
    rows.length
      ? table("Other namespaces", columns, rows, (each) => each.name)
      : h("p.faint", {}, "No rights in any other namespace."),
  ];
}

/** With no name, it asks for the namespace too. */
async function editRules(view, path, name) {
  const { values: grant, save } = await api.edit(path);
  const which = text("namespace", "Namespace", {
    required: true,
    wide: true,
    suggest: () => "namespaces",
    read(given) {
      const taken =
        Object.hasOwn(grant.namespaces, given.trim()) || given.trim() === grant.namespace;
      if (taken) throw new Error("It has rights there already. Edit those.");
      return given.trim() || null;
    },
  });
  const before = name ? grant.namespaces[name] : {};
  ask(view, {
    title: name ? `Rights in ${name}` : "Rights in another namespace",
    fields: name ? RULES : [which, ...RULES],
    values: GRANT_FORM.prepare(before),
    action: "Save",
    submit(all, { namespace = name, ...changes }) {
      const rules = { ...before, ...GRANT_FORM.adjust(changes, before, all) };
      return save({ namespaces: { ...grant.namespaces, [namespace]: rules } });
    },
  });
}

async function removeRules(view, path, name) {
  const { values: grant, save } = await api.edit(path);
  const { [name]: _, ...namespaces } = grant.namespaces;
  confirm(view, {
    title: `Remove the rights in ${name}?`,
    about: "Connections that relied on them end at once.",
    action: "Remove rights",
    submit: () => save({ namespaces }),
  });
}
