// One user: their permissions, password and access keys.

import { api, events, hasToken, logIn } from "../app/api.js";
import { h } from "../app/dom.js";
import { plural } from "../app/format.js";
import { ask, confirm, inform } from "../components/dialog.js";
import { deleteButton, editButton } from "../components/editing.js";
import { checkbox, password } from "../components/fields.js";
import { GRANT_FORM, grantCards, roleLinks } from "../components/grants.js";
import {
  button,
  card,
  chips,
  code,
  copyButton,
  facts,
  faint,
  heading,
  link,
  placeholder,
  row,
  toast,
} from "../components/parts.js";
import { actions, column, table } from "../components/table.js";
import { GRANTS, PASSWORD } from "./users.js";

export function userPage(view) {
  const name = view.names.user;
  const path = ["users", name];
  const { admin, user: me } = view.caller;
  const own = name === me;
  const loss = () => "Their connections end at once, and their keys and tokens stop working.";
  const saved = () => own && events.dispatchEvent(new Event("rights"));
  const setting = button(admin ? "Set password" : "Change password", () => setPassword(view, path));
  setting.hidden = !admin;
  const changes = [
    setting,
    admin && editButton(view, path, GRANTS, { ...GRANT_FORM, saved }),
    admin && !own && deleteButton(view, "user", path, ["users"], loss),
  ];
  const load = (signal) =>
    api
      .get(path, {}, signal)
      .catch((problem) => (own && problem.status === 404 ? null : Promise.reject(problem)));
  function render(user) {
    setting.hidden = !user || !(admin || user.has_password);
    if (!user) return outsider(view.caller);
    return [grantCards(view, path, user, login(user)), keys(view, path, user)];
  }
  return [
    heading(name, { parents: [link("Users", ["users"])], actions: changes }),
    view.live(load, render),
  ];
}

function login(user) {
  const about = facts({
    Admin: user.admin ? "Yes" : "No",
    "Home namespace": user.namespace || faint("None"),
    Password: user.has_password ? "Set" : "None",
    Roles: roleLinks(user.roles),
    Tags: chips(user.tags),
    Connections: link("Show", ["connections"], { user: user.name }),
  });
  return card("Login", about);
}

/** A user whom a token or a certificate vouches for, and who is not stored. */
function outsider({ roles }) {
  const about = "You are not a user of this broker. Your rights come from the roles of your login.";
  return card("Login", h("p.faint", {}, about), facts({ Roles: roleLinks(roles) }));
}

/** In a cluster, each namespace's connections are known only to the node that serves it. */
async function inEachNamespace(call) {
  const { namespaces } = await api.get("whoami");
  return Promise.all(namespaces.map(call));
}

async function setPassword(view, path) {
  const name = path.at(-1);
  const { admin, user: me } = view.caller;
  const { values: user, save } = await api.edit(path);
  const counts = await inEachNamespace((namespace) =>
    api.get("connections", { namespace, user: name, limit: 0 }).catch(() => ({ total: 0 })),
  );
  const connected = counts.reduce((sum, { total }) => sum + total, 0);
  const held = user.access_keys;
  const lasting = `${plural(connected, "live connection")} and ${plural(held.length, "access key")}`;
  const current = { required: true, wide: true, autocomplete: "current-password" };
  ask(view, {
    title: admin ? `Set the password of ${name}` : "Change your password",
    about: `Tokens and console logins end with the old password. ${lasting} go on working, unless ended here.`,
    fields: [
      !admin && password("current_password", "Current password", current),
      { ...PASSWORD, required: true },
      connected > 0 && checkbox("close", `Close ${plural(connected, "connection")}`),
      held.length > 0 && checkbox("revoke", `Revoke ${plural(held.length, "access key")}`),
    ].filter(Boolean),
    action: "Save",
    async submit({ close, revoke, ...secrets }) {
      const loggedIn = hasToken();
      await (admin ? save(secrets) : api.post([...path, "password"], secrets));
      if (name === me && loggedIn) await logIn(name, secrets.password);
      for (const key of revoke ? held : []) await api.delete([...path, "keys", key]);
      const end = (namespace) => api.delete("connections", { namespace, user: name });
      if (close) await inEachNamespace(end);
      toast("The password is set.");
    },
  });
}

function keys(view, path, user) {
  const mayAdd = view.caller.admin || !hasToken(); // a key would outlive the token that made it
  const advice = mayAdd ? "Make one" : ["Run ", code("triwire user add-key"), " for one"];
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
      mayAdd && button("New access key", () => addKey(view, path)),
    ),
    user.access_keys.length
      ? table("Access keys", columns, user.access_keys, String)
      : placeholder("No access keys", [
          advice,
          " to sign REST requests with AWS Signature Version 4.",
        ]),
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
