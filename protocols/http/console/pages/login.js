// Logging in, by a password or a token.

import { logIn, logInWithToken } from "../app/api.js";
import { h } from "../app/dom.js";
import { choice, password, text } from "../components/fields.js";
import { form } from "../components/form.js";
import { brand, card } from "../components/parts.js";

export function loginPage(why) {
  const box = card(null, h("h1", {}, "Log in"), loginForm());
  return h("main.doorstep.login", {}, brand(), why && notice(why), box);
}

/** Shows the form over the page, which it hides. `closed` is called however it ends. */
export function loginDialog(why, user, closed) {
  const about = notice(`${why} Log in again to go on with what you had typed.`);
  const title = "Log in again";
  const parts = [h("h2", {}, title), about, loginForm(user)];
  const dialog = h("dialog.opaque", { "aria-label": title }, parts);
  dialog.addEventListener("close", () => {
    dialog.remove();
    closed();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const notice = (words) => h("p.notice.warn", { role: "status" }, words);

function loginForm(user) {
  const by = (way, more) => ({ required: true, wide: true, when: (it) => it.way === way, ...more });
  const hint = "From your identity provider, or from triwire user token.";
  return form({
    fields: [
      text("user", "User", by("password", { autocomplete: "username" })),
      password("password", "Password", by("password", { autocomplete: "current-password" })),
      password("token", "Token", by("token", { autocomplete: "off", hint, read: readToken })),
      choice("way", "Log in with", { password: "A password", token: "A token" }, { wide: true }),
    ],
    values: { user },
    action: "Log in",
    submit: (given) =>
      given.token ? logInWithToken(given.token) : logIn(given.user, given.password),
  }).element;
}

function readToken(given) {
  const token = given.trim().replace(/^bearer +/i, "");
  if (/[^!-~]/.test(token)) throw new Error("A token has no spaces or accents.");
  return token;
}
