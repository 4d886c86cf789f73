// The nodes of a cluster, and the namespaces that each serves.

import { h } from "../app/dom.js";
import { duration } from "../app/format.js";
import { badge, code, faint, heading, link, placeholder } from "../components/parts.js";
import { column, figure, listing } from "../components/table.js";

export function nodesPage(view) {
  const advice = [
    "To form a cluster, start several with the same ",
    code("--store postgresql://…"),
    ".",
  ];
  return [
    heading("Nodes", {
      about: "One node at a time serves a namespace. The others relay its clients to it.",
    }),
    listing(view, {
      noun: "nodes",
      path: "nodes",
      key: (node) => node.id,
      empty: () => placeholder("This broker runs alone", advice),
      columns: [
        column(
          "Name",
          (node) => [node.name, node.answering && badge("This node", "accent")],
          "name",
        ),
        column("State", state, "live"),
        column("Serves", served),
        figure("Id", "id", String),
      ],
    }),
  ];
}

function state({ live, draining, silent_ms: silent }) {
  if (!live) return badge(`Silent for ${duration(silent)}`, "bad");
  return draining ? badge("Draining", "warn") : badge("Live", "good");
}

function served({ namespaces, partition_shards: shards = {} }) {
  const homes = namespaces.map((namespace) => link(code(namespace), [], { namespace }));
  const led = Object.entries(shards).filter(([, numbers]) => numbers.length > 0);
  return [
    homes.length ? h("span.chips", {}, homes) : faint("No namespace"),
    led.map(([name, numbers]) =>
      h("small", {}, `Partition shards of ${name}: ${numbers.join(", ")}`),
    ),
  ];
}
