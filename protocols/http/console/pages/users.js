// The list of users, and making one.

import { create, logIn } from "../app/api.js";
import { ask } from "../components/dialog.js";
import { createButton } from "../components/editing.js";
import { NAME, password, text } from "../components/fields.js";
import { GRANT_FORM, RIGHTS_COLUMN, grantFields, roleLinks } from "../components/grants.js";
import { badge, button, faint, heading, link, placeholder } from "../components/parts.js";
import { column, listing } from "../components/table.js";

export const PASSWORD = password("password", "Password", {
  wide: true,
  hint: "By default, 24 characters or more, or at least 8 with three of: lower case, upper case, digits, others.",
});

export const GRANTS = grantFields(
  text("namespace", "Home namespace", {
    placeholder: "None",
    hint: "The patterns below apply there.",
    blank: "",
    wide: true,
    suggest: () => "namespaces",
  }),
);

export function usersPage(view) {
  const { open, admin } = view.caller;
  const advice =
    "Whoever can reach it may do anything. Make a user, and every protocol asks for a login.";
  return [
    heading("Users", {
      about: "One login and one set of permissions, on every protocol.",
      actions:
        admin && (open ? button("New user", () => askForFirst(view), "primary") : newUser(view)),
    }),
    listing(view, {
      noun: "users",
      path: "users",
      empty: () => placeholder("The broker is open", advice),
      columns: [
        column(
          "Name",
          (user) => [link(user.name, ["users", user.name]), user.admin && badge("Admin", "accent")],
          "name",
        ),
        column("Namespace", (user) => user.namespace || faint("None"), "namespace"),
        column("Roles", (user) => roleLinks(user.roles)),
        RIGHTS_COLUMN,
      ],
    }),
  ];
}

/** The first user is an admin with a password, or else nobody could come back in. */
function askForFirst(view) {
  ask(view, {
    title: "The first user",
    about:
      "This ends open access: every client will need a login. " +
      "The user is an admin, and you are logged in as them.",
    fields: [NAME, { ...PASSWORD, required: true }],
    action: "Create",
    async submit({ name, password: secret }) {
      await create("users", name, { password: secret, admin: true });
      await logIn(name, secret);
    },
  });
}

function newUser(view) {
  const secret = { ...PASSWORD, placeholder: "None: only keys or a certificate" };
  return createButton(view, "user", "users", [secret, ...GRANTS], {
    values: { namespace: view.caller.namespace },
    adjust: (changes, before, all) => ({
      ...GRANT_FORM.adjust(changes, before, all),
      namespace: all.namespace,
    }),
  });
}
