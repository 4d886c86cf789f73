// AMQP's exchanges and their bindings.

import { h } from "../app/dom.js";
import { DESTINATION, EXCHANGE, KIND, PATTERN, bindingKey } from "../components/bindings.js";
import { chips, code, faint, heading, link, placeholder, tabs } from "../components/parts.js";
import { column, figure, listing } from "../components/table.js";

export function exchangesPage(view) {
  return [
    heading("Exchanges", {
      about: "AMQP clients declare these. amq.topic and amq.mesh reach every protocol.",
    }),
    tabs(view, ["exchanges"], { exchanges: () => exchanges(view), bindings: () => bindings(view) }),
  ];
}

function exchanges(view) {
  const name = (each) =>
    each.name
      ? link(each.name, ["exchanges", "bindings"], { exchange: each.name })
      : faint("The default exchange");
  return listing(view, {
    noun: "exchanges",
    path: "exchanges",
    empty: () => placeholder("No exchanges", "You have no right to any. Ask an admin for one."),
    columns: [
      column("Name", name, "name"),
      column("Type", (each) => each.type, "type"),
      column("Features", features),
      figure("Bindings", "bindings"),
    ],
  });
}

function features(exchange) {
  const flags = ["durable", "auto_delete", "internal", "delayed"].filter((flag) => exchange[flag]);
  return chips(
    exchange.alternate === null ? flags : [...flags, `alternate: ${exchange.alternate}`],
  );
}

function bindings(view) {
  const { exchange } = view.query;
  const advice =
    "Bind a queue from an AMQP client, or add a pattern on a queue's Subscriptions tab.";
  return [
    exchange &&
      h(
        "p",
        {},
        "Only those from ",
        code(exchange),
        ". ",
        link("Show all", ["exchanges", "bindings"]),
      ),
    listing(view, {
      noun: "bindings",
      path: "bindings",
      query: { exchange },
      key: bindingKey,
      empty: () => placeholder("No bindings", advice),
      columns: [EXCHANGE, PATTERN, DESTINATION, KIND],
    }),
  ];
}
