// The lists of AMQP's exchanges and of their bindings.

import { may } from "../app/rights.js";
import {
  DESTINATION,
  EXCHANGE,
  KIND,
  PATTERN,
  bindButton,
  bindingKey,
  exchangeLink,
  mayBind,
  unbindColumn,
} from "../components/bindings.js";
import { createButton } from "../components/editing.js";
import { checkbox, choice, text } from "../components/fields.js";
import { chips, heading, noneSeen } from "../components/parts.js";
import { column, figure, listing } from "../components/table.js";

const HASH = "x-consistent-hash";
const hashed = { when: ({ type }) => type === HASH };

export const EXCHANGE_SETTINGS = [
  choice("type", "Type", {
    direct: "Direct",
    topic: "Topic",
    fanout: "Fanout",
    headers: "Headers",
    [HASH]: "Consistent hash",
  }),
  text("alternate", "Alternate exchange", {
    placeholder: "None",
    hint: "It gets what no binding matches.",
    suggest: () => "exchanges",
    show: exchangeLink,
  }),
  text("hash_header", "Header to hash", { placeholder: "None: the routing key", ...hashed }),
  checkbox("durable", "Survives a restart"),
  checkbox("auto_delete", "Deleted with its last binding"),
  checkbox("internal", "Internal", { hint: "Only other exchanges may publish to it." }),
  checkbox("delayed", "Delays messages", {
    hint: "It holds each for its x-delay, then routes it.",
  }),
];

export function exchangesPage(view) {
  const options = { values: { durable: true } };
  return [
    heading("Exchanges", {
      about: "AMQP clients publish to these. amq.topic and amq.mesh reach every protocol.",
      actions:
        may(view, "manage") &&
        createButton(view, "exchange", "exchanges", EXCHANGE_SETTINGS, options),
    }),
    listing(view, {
      noun: "exchanges",
      path: "exchanges",
      empty: () => noneSeen(view, "exchanges"),
      columns: [
        column("Name", (each) => exchangeLink(each.name), "name"),
        column("Type", (each) => each.type, "type"),
        column("Features", features),
        figure("Bindings", "bindings"),
      ],
    }),
  ];
}

function features(exchange) {
  const flags = ["durable", "auto_delete", "internal", "delayed"].filter((flag) => exchange[flag]);
  return chips(
    exchange.alternate === null ? flags : [...flags, `alternate: ${exchange.alternate}`],
  );
}

export function bindingsPage(view) {
  const about = "The ways from each exchange to queues, streams and other exchanges.";
  const editable = mayBind(view);
  return [
    heading("Bindings", { about, actions: editable && bindButton(view) }),
    bindingListing(view, { exchange: view.query.exchange }, editable),
  ];
}

export function bindingListing(view, query, editable, action) {
  return listing(view, {
    noun: "bindings",
    path: "bindings",
    query,
    action,
    key: bindingKey,
    empty: () =>
      noneSeen(view, "bindings", "No bindings", "A binding leads from an exchange to a queue."),
    columns: [EXCHANGE, PATTERN, DESTINATION, KIND, ...(editable ? [unbindColumn(view)] : [])],
  });
}
