// Bindings: the columns that show one, and making and removing them.

import { Problem, api } from "../app/api.js";
import { capital } from "../app/format.js";
import { may } from "../app/rights.js";
import { ask, confirm } from "./dialog.js";
import { choice, pairs, spelling, text } from "./fields.js";
import { badge, button, chips, code, faint, link, toast } from "./parts.js";
import { actions, column } from "./table.js";

export const MESH = "amq.mesh";

export const exchangeLink = (name) =>
  name ? link(name, ["exchanges", name]) : faint("The default exchange");

export const EXCHANGE = column(
  "Exchange",
  ({ exchange }) => (exchange === null ? faint("–") : exchangeLink(exchange)),
  "exchange",
);
export const KIND = column("Kind", ({ kind }) => badge(capital(kind)), "kind");
export const DESTINATION = column("Destination", destination, "name");
export const PATTERN = column("Pattern", pattern, "pattern");

export const bindingKey = (binding) => `${binding.exchange} ${binding.id}`;

/** Binding takes the right to write to, or manage, the destination. */
export const mayBind = (view) => may(view, "write") || may(view, "manage");

function pattern(binding) {
  const terms = Object.entries(binding.arguments).map(
    ([name, value]) => `${name}: ${JSON.stringify(value)}`,
  );
  const all = [binding.pattern, ...terms].filter(Boolean);
  return all.length ? chips(all) : faint("Empty");
}

export function destination({ kind, name }) {
  if (kind === "session") return link(name, ["sessions"], { search: name });
  return link(name, [`${kind}s`, name]);
}

/** `given` has the `exchange`, or the destination's `kind` and `name`, if the page settles those. */
export function bindButton(view, given = {}) {
  const needed = (suggest) => ({ required: true, suggest });
  async function check(key, texts) {
    const source = given.exchange ?? texts.exchange.trim();
    const { type } = await api.get(["exchanges", source]);
    return type === "topic" ? spelling(source === MESH ? "pattern" : "binding_key")(key) : [];
  }
  const fields = [
    text("exchange", "From exchange", { ...needed(() => "exchanges"), wide: true }),
    choice("kind", "Bind", { queue: "A queue or stream", exchange: "An exchange" }),
    text(
      "name",
      "Destination",
      needed(({ kind }) => `${kind}s`),
    ),
    text("pattern", "Binding key", {
      blank: "",
      wide: true,
      check,
      hint: "For a topic exchange, such as orders.*.created or orders.#. For a hash, its weight.",
    }),
    pairs("arguments", "Arguments", {
      read: typedPairs,
      placeholder: "x-match: all",
      hint: 'For a headers exchange, one a line. 7 is a number, and "7" is text.',
    }),
  ].filter((field) => !(field.name in given));
  async function submit(values) {
    const { exchange, ...binding } = { ...values, ...given };
    await api.post(["exchanges", exchange, "bindings"], binding).catch((problem) => {
      if (problem.status !== 404) throw problem;
      const field = problem.message.includes(`exchange '${exchange}'`) ? "exchange" : "name";
      throw new Problem({ detail: `There is ${problem.message}`, field });
    });
    toast(`Bound ${binding.name} to ${exchange}.`);
  }
  return button("New binding", () =>
    ask(view, { title: "New binding", fields, action: "Bind", submit }),
  );
}

function typedPairs(given) {
  const typed = (value) => {
    try {
      return JSON.parse(value) instanceof Object ? value : JSON.parse(value);
    } catch {
      return value;
    }
  };
  const entries = Object.entries(pairs().read(given));
  return Object.fromEntries(entries.map(([name, value]) => [name, typed(value)]));
}

export function unbindColumn(view) {
  async function remove({ exchange, id, name, pattern: key }) {
    const source = await api.get(["exchanges", exchange]);
    const last = source.auto_delete && source.bindings === 1;
    confirm(view, {
      title: "Remove this binding?",
      about: [
        [code(name), " will no longer get messages from ", code(exchange)],
        [key && [" by ", code(key)], ". Those that have arrived stay."],
        last && " This is the exchange's last binding, so the exchange is deleted with it.",
      ],
      action: "Remove binding",
      submit: () => api.delete(["exchanges", exchange, "bindings", id]),
    });
  }
  const label = (each) =>
    `Remove the binding ${each.pattern} from ${each.exchange} to ${each.name}`;
  return actions((each) => button("Remove", () => remove(each), "small", label(each)));
}
