// The patterns by which a queue or a topic takes messages from the mesh.

import { api } from "../app/api.js";
import { confirm } from "./dialog.js";
import { PATTERN_HINT, pattern as patternField } from "./fields.js";
import { form } from "./form.js";
import { button, card, chips, code, placeholder } from "./parts.js";
import { actions, column, table } from "./table.js";

export function subscriptions(view, path, editable) {
  /** Starts from the latest list, so as not to undo what someone else has just done. */
  async function change(edit) {
    const { values, save } = await api.edit(path);
    await save({ subscriptions: edit(values.subscriptions) });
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
    fields: [patternField("subscriptions", "Pattern", options)],
    action: "Subscribe",
    async submit({ subscriptions: pattern }) {
      await change((present) => [...new Set([...present, pattern])]);
      adding.element.reset();
      view.refresh();
    },
  });

  const columns = [
    column("Pattern", (pattern) => chips([pattern])),
    column("Effect", (pattern) => (pattern.startsWith("!") ? "Excludes" : "Includes")),
    editable &&
      actions((pattern) => button("Remove", () => remove(pattern), "small", `Remove ${pattern}`)),
  ].filter(Boolean);
  const advice = "A pattern takes in what any protocol publishes on a matching subject.";
  const list = view.live(
    (signal) => api.get(path, {}, signal),
    ({ subscriptions: patterns, bindings }) =>
      patterns.length
        ? table("Subscriptions", columns, patterns, String)
        : !bindings && placeholder("No subscriptions", advice),
  );
  return [editable && card(null, adding.element), list];
}
