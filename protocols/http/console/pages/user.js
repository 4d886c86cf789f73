// One user: their permissions, password and access keys.

import { api, logIn } from "../app/api.js";
import { h } from "../app/dom.js";
import { ask, confirm, inform } from "../components/dialog.js";
import {
  button,
  card,
  chips,
  code,
  copyButton,
  facts,
  heading,
  link,
  placeholder,
  row,
  toast,
} from "../components/parts.js";
import { deleteButton, editButton } from "../components/settings.js";
import { actions, column, table } from "../components/table.js";
import { PASSWORD, PERMISSIONS, RIGHTS } from "./users.js";

export function userPage(view) {
  const name = view.names.user;
  const path = ["users", name];
  const loss = () => "Their connections end at once, and their keys and tokens stop working.";
  const changes = [
    button("Set password", () => setPassword(view, path)),
    editButton(view, path, PERMISSIONS),
    deleteButton(view, "user", path, ["users"], loss),
  ];
  return [
    heading(name, { parents: [link("Users", ["users"])], actions: view.caller.admin && changes }),
    view.live(
      (signal) => api.get(path, {}, signal),
      (user) => [permissions(user), keys(view, path, user)],
    ),
  ];
}

function permissions(user) {
  const rights = Object.entries(RIGHTS).map(([right, label]) => [
    label,
    user.admin ? "Everything" : chips(user[right]),
  ]);
  const login = facts({
    Admin: user.admin ? "Yes" : "No",
    "Home namespace": user.namespace,
    Password: user.has_password ? "Set" : "None",
  });
  return h(
    "div.columns.two",
    {},
    card("Login", login),
    card("Permissions", facts(Object.fromEntries(rights))),
  );
}

function setPassword(view, path) {
  const name = path.at(-1);
  ask(view, {
    title: `Set the password of ${name}`,
    about: "Their tokens and console logins end.",
    fields: [{ ...PASSWORD, required: true }],
    action: "Save",
    async submit({ password }) {
      await api.put(path, { password });
      if (name === view.caller.user) await logIn(name, password);
      toast("The password is set.");
    },
  });
}

function keys(view, path, user) {
  const revoke = (key) =>
    confirm(view, {
      title: "Revoke this key?",
      about: ["Requests signed with ", code(key), " will be refused."],
      action: "Revoke key",
      submit: () => api.delete([...path, "keys", key]),
    });
  const columns = [
    column("Access key", code),
    actions((key) => button("Revoke", () => revoke(key), "small", `Revoke ${key}`)),
  ];
  return [
    h(
      "div.heading",
      {},
      h("h2", {}, "Access keys"),
      button("New access key", () => addKey(view, path)),
    ),
    user.access_keys.length
      ? table("Access keys", columns, user.access_keys, String)
      : placeholder(
          "No access keys",
          "Make one to sign REST requests with AWS Signature Version 4.",
        ),
  ];
}

async function addKey(view, path) {
  const { access_key: key, secret_key: secret } = await api.post([...path, "keys"]);
  view.refresh();
  inform(
    view,
    "New access key",
    h("p.notice.warn", {}, "Copy the secret key now. It is not shown again."),
    facts({ "Access key": code(key), "Secret key": code(secret) }),
    row(copyButton(key, "Copy access key"), copyButton(secret, "Copy secret key")),
  );
}
