// Roles: rights that users, tokens and certificates are given by name.

import { api } from "../app/api.js";
import { createButton, deleteButton, editButton } from "../components/editing.js";
import { text } from "../components/fields.js";
import {
  GRANT_FORM,
  RIGHTS_COLUMN,
  grantCards,
  grantFields,
  roleLinks,
} from "../components/grants.js";
import { badge, card, chips, facts, faint, heading, link, noneSeen } from "../components/parts.js";
import { column, listing } from "../components/table.js";

const HOLDERS_HOME = "Its holder's home";
const FIELDS = grantFields(
  text("namespace", "Namespace", { placeholder: HOLDERS_HOME, suggest: () => "namespaces" }),
);

const home = (role) => role.namespace ?? faint(HOLDERS_HOME);

export function rolesPage(view) {
  const name = (role) => [
    link(role.name, ["roles", role.name]),
    role.admin && badge("Admin", "accent"),
    role.warnings.length > 0 && badge("Check its patterns", "warn"),
  ];
  const advice = "One role with the pattern dev/%u/> confines every device to its own subjects.";
  return [
    heading("Roles", {
      about: "Rights for many at once: users, an identity provider's tokens, or certificates.",
      actions: view.caller.admin && createButton(view, "role", "roles", FIELDS, GRANT_FORM),
    }),
    listing(view, {
      noun: "roles",
      path: "roles",
      empty: () => noneSeen(view, "roles", "No roles", advice),
      columns: [column("Name", name, "name"), column("Namespace", home), RIGHTS_COLUMN],
    }),
  ];
}

export function rolePage(view) {
  const path = ["roles", view.names.role];
  const loss = () => "Those who have it lose its rights at once, on live connections too.";
  const changes = view.caller.admin && [
    editButton(view, path, FIELDS, GRANT_FORM),
    deleteButton(view, "role", path, ["roles"], loss),
  ];
  const summary = (role) =>
    facts({
      Admin: role.admin ? "Yes" : "No",
      Namespace: home(role),
      "Other roles": roleLinks(role.roles),
      Tags: chips(role.tags),
    });
  return [
    heading(view.names.role, { parents: [link("Roles", ["roles"])], actions: changes }),
    view.live(
      (signal) => api.get(path, {}, signal),
      (role) => grantCards(view, path, role, card("Role", summary(role))),
    ),
  ];
}
