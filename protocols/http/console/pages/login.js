// Logging in.

import { logIn } from "../app/api.js";
import { h } from "../app/dom.js";
import { password, text } from "../components/fields.js";
import { form } from "../components/form.js";
import { brand, card } from "../components/parts.js";

export function loginPage() {
  const needed = { required: true, wide: true };
  const { element } = form({
    fields: [
      text("user", "User", { ...needed, autocomplete: "username" }),
      password("password", "Password", { ...needed, autocomplete: "current-password" }),
    ],
    action: "Log in",
    submit: (values) => logIn(values.user, values.password),
  });
  return h("main.doorstep.login", {}, brand(), card(null, h("h1", {}, "Log in"), element));
}
