// The namespace's rules in Kafka's spelling: its ACLs.

import { api } from "../app/api.js";
import { capital } from "../app/format.js";
import { may } from "../app/rights.js";
import { ask, confirm } from "../components/dialog.js";
import { choice, text } from "../components/fields.js";
import { badge, button, code, faint, heading, placeholder } from "../components/parts.js";
import { actions, column, listing } from "../components/table.js";

const spoken = (word) => capital(word.replaceAll("_", " "));
const choices = (words) => Object.fromEntries(words.split(" ").map((it) => [it, spoken(it)]));

const NAMED = { when: ({ resource_type: type }) => type !== "cluster" };
const FIELDS = [
  text("principal", "Principal", {
    required: true,
    wide: true,
    hint: "User:name, Role:name, or User:* for everyone.",
    read(given) {
      if (/^(User|Role):./.test(given.trim())) return given.trim();
      throw new Error(`Did you mean “User:${given.trim().replace(/^user:/i, "")}”?`);
    },
  }),
  choice("permission", "Permission", choices("allow deny")),
  choice(
    "operation",
    "Operation",
    choices(
      "read write describe create delete alter describe_configs alter_configs " +
        "idempotent_write cluster_action all",
    ),
  ),
  choice("resource_type", "Resource", choices("topic group transactional_id cluster")),
  choice("pattern_type", "Match", { literal: "This name", prefixed: "This prefix" }, NAMED),
  text("name", "Name", { ...NAMED, required: true, hint: "* is every name.", check: starSlips }),
  text("host", "From the address", { placeholder: "Any", blank: "*" }),
];

async function starSlips(name) {
  const problem = "* is a wildcard only on its own. For a prefix, match “This prefix”";
  return /^[^*]+\*$/.test(name) ? [{ text: name, problem, meant: name.slice(0, -1) }] : [];
}

export function aclsPage(view) {
  const changeable = may(view, "alter_acls");
  const about =
    "Kafka's ACLs. They hold on every protocol, beside users' and roles' patterns. A denial wins.";
  const add = () =>
    ask(view, {
      title: "New rule",
      fields: FIELDS,
      action: "Create",
      submit: (acl) => api.post("acls", { name: "kafka-cluster", ...acl }),
    });
  return [
    heading("Rules", { about, actions: changeable && button("New rule", add, "primary") }),
    rules(view, changeable),
  ];
}

function rules(view, changeable) {
  const verdict = ({ permission }) =>
    badge(capital(permission), permission === "deny" ? "bad" : "good");
  const name = (acl) => [code(acl.name), acl.pattern_type === "prefixed" && badge("Prefix")];
  const remove = (acl) =>
    confirm(view, {
      title: "Delete this rule?",
      about: `${described(acl)}. Deleting it affects live connections at once.`,
      action: "Delete rule",
      submit: () => api.delete(["acls", acl.id]),
    });
  const change = (acl) =>
    button("Delete", () => remove(acl), "small danger", `Delete: ${described(acl)}`);
  return listing(view, {
    noun: "rules",
    path: "acls",
    key: (acl) => acl.id,
    empty: () => placeholder("No rules", "Add one here, or with kafka-acls or Terraform."),
    columns: [
      column("Principal", (acl) => code(acl.principal), "principal"),
      column("Permission", verdict, "permission"),
      column("Operation", (acl) => spoken(acl.operation), "operation"),
      column("Resource", (acl) => spoken(acl.resource_type), "resource_type"),
      column("Name", name, "name"),
      column("From", ({ host }) => (host === "*" ? faint("Any") : host), "host"),
      ...(changeable ? [actions(change)] : []),
    ],
  });
}

function described({ principal, permission, operation, resource_type: type, name }) {
  const words = `${operation} on ${type}`.replaceAll("_", " ");
  return `${principal} is ${permission === "deny" ? "denied" : "allowed"} ${words} ${name}`;
}
