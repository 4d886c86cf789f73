// The columns that show a binding: from where, by what pattern, to what.

import { capital } from "../app/format.js";
import { badge, chips, code, faint, link } from "./parts.js";
import { column } from "./table.js";

export const EXCHANGE = column("Exchange", ({ exchange }) => exchange ?? faint("–"), "exchange");
export const KIND = column("Kind", ({ kind }) => badge(capital(kind)), "kind");
export const DESTINATION = column("Destination", destination, "name");
export const PATTERN = column("Pattern", pattern, "pattern");

export const bindingKey = (binding) => JSON.stringify(binding);

function pattern(binding) {
  const terms = Object.entries(binding.arguments).map(
    ([name, value]) => `${name}: ${JSON.stringify(value)}`,
  );
  if (terms.length) return chips([binding.pattern, ...terms].filter(Boolean));
  return binding.pattern ? code(binding.pattern) : faint("Empty");
}

function destination({ kind, name }) {
  if (kind === "queue" || kind === "topic") return link(name, [`${kind}s`, name]);
  return kind === "exchange" ? link(name, ["exchanges", "bindings"], { exchange: name }) : name;
}
