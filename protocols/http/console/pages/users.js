// The list of users, and making one.

import { go } from "../app/address.js";
import { api, create, logIn } from "../app/api.js";
import { ask } from "../components/dialog.js";
import { NAME, PATTERN_HINT, checkbox, lines, password, text } from "../components/fields.js";
import { badge, button, chips, faint, heading, link, placeholder } from "../components/parts.js";
import { column, listing } from "../components/table.js";

export const RIGHTS = { read: "May read", write: "May write", manage: "May manage" };

export const PASSWORD = password("password", "Password", {
  wide: true,
  hint: "8 to 32 characters, with three of: lower case, upper case, digits, special characters.",
});

export const PERMISSIONS = [
  checkbox("admin", "Admin", { hint: "An admin may do anything, in every namespace." }),
  text("namespace", "Home namespace", { required: true, wide: true, suggest: () => "namespaces" }),
  ...Object.entries(RIGHTS).map(([right, label]) =>
    lines(right, label, {
      when: ({ admin }) => !admin,
      placeholder: "Nothing",
      hint:
        right === "read" ? `Patterns over subjects and names, one a line. ${PATTERN_HINT}` : null,
    }),
  ),
];

export function usersPage(view) {
  const { open, admin } = view.caller;
  const right = (name) => (user) => (user.admin ? faint("Everything") : chips(user[name], 2));
  const advice =
    "Whoever can reach it may do anything. Make a user, and every protocol asks for a login.";
  return [
    heading("Users", {
      about: "One login and one set of permissions, on every protocol.",
      actions:
        admin &&
        button("New user", () => (open ? askForFirst(view) : askForAnother(view)), "primary"),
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
        column("Namespace", (user) => user.namespace, "namespace"),
        ...Object.entries(RIGHTS).map(([name, title]) => column(title, right(name))),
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
      await api.put(["users", name], { password: secret, admin: true });
      await logIn(name, secret);
    },
  });
}

function askForAnother(view) {
  ask(view, {
    title: "New user",
    fields: [
      NAME,
      { ...PASSWORD, placeholder: "None: only keys or a certificate", blank: undefined },
      ...PERMISSIONS,
    ],
    values: { namespace: view.caller.namespace },
    action: "Create",
    async submit({ name, ...fields }) {
      await create("users", name, fields);
      go(["users", name]);
    },
  });
}
