// The patterns by which a queue or a topic takes messages from the mesh.

import { api } from "../app/api.js";
import { confirm } from "./dialog.js";
import { PATTERN_HINT, text } from "./fields.js";
import { form } from "./form.js";
import { button, card, code, placeholder } from "./parts.js";
import { actions, column, table } from "./table.js";

export function subscriptions(view, path) {
  /** Starts from the latest list, so as not to undo what someone else has just done. */
  async function change(edit) {
    const { subscriptions: present } = await api.get(path);
    await api.put(path, { subscriptions: edit(present) });
  }

  const remove = (pattern) =>
    confirm(view, {
      title: "Remove this subscription?",
      about: [code(pattern), " will no longer apply. Messages that have arrived stay."],
      action: "Remove",
      submit: () => change((present) => present.filter((each) => each !== pattern)),
    });

  const options = { required: true, placeholder: "orders/*/created", hint: PATTERN_HINT };
  const adding = form({
    kind: "inline",
    fields: [text("subscriptions", "Pattern", options)],
    action: "Subscribe",
    async submit({ subscriptions: pattern }) {
      await change((present) => [...new Set([...present, pattern.trim()])]);
      adding.element.reset();
      view.refresh();
    },
  });

  const columns = [
    column("Pattern", code),
    column("Effect", (pattern) => (pattern.startsWith("!") ? "Excludes" : "Includes")),
    actions((pattern) => button("Remove", () => remove(pattern), "small", `Remove ${pattern}`)),
  ];
  const advice = "Add a pattern to take in what any protocol publishes on a matching subject.";
  const list = view.live(
    (signal) => api.get(path, {}, signal),
    ({ subscriptions: patterns }) =>
      patterns.length
        ? table("Subscriptions", columns, patterns, String)
        : placeholder("No subscriptions", advice),
  );
  return [card(null, adding.element), list];
}
