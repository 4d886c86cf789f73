// One exchange: its bindings, routes and settings.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { count, plural } from "../app/format.js";
import { permitted } from "../app/rights.js";
import { MESH, bindButton, mayBind } from "../components/bindings.js";
import { deleteButton } from "../components/editing.js";
import { card, facts, heading, link, tabs, tiles } from "../components/parts.js";
import { settingFacts } from "../components/settings.js";
import { topology } from "../components/topology.js";
import { EXCHANGE_SETTINGS, bindingListing, bindingsPage } from "./exchanges.js";

export function exchangePage(view) {
  const name = view.names.exchange;
  // Links to the list of bindings once had this address.
  if (name === "bindings" && view.query.exchange) return bindingsPage(view);
  const path = ["exchanges", name];
  const load = (signal) => api.get(path, {}, signal);
  const asAllowed = (render) => permitted(view, "exchange", name, render);
  const remove = (may) =>
    may("manage") &&
    !name.startsWith("amq.") &&
    deleteButton(view, "exchange", path, ["exchanges"], loss);
  function bindings(may) {
    const editable = mayBind(view) && (may("read") || [MESH, "amq.topic"].includes(name));
    const query = { exchange: name };
    return bindingListing(view, query, editable, editable && bindButton(view, query));
  }
  return [
    heading(name, { parents: [link("Exchanges", ["exchanges"])], actions: asAllowed(remove) }),
    view.live(load, ({ type, bindings, delayed, backlog }) =>
      tiles({ Type: type, Bindings: count(bindings), Delayed: delayed && count(backlog) }),
    ),
    tabs(view, path, {
      bindings: () => asAllowed(bindings),
      routes: () => topology(view, "exchange", name),
      settings: () => view.live(load, settings),
    }),
  ];
}

function loss({ bindings, backlog }) {
  const held = backlog ? ` and the ${plural(backlog, "message")} that it is delaying` : "";
  return `It goes for good, with its ${plural(bindings, "binding")}${held}. Its publishers will be refused.`;
}

function settings(exchange) {
  const { hash_property: property, policy } = exchange;
  const more = facts({
    "Property to hash": property,
    Policy: policy && link(policy, ["policies"], { search: policy }),
  });
  return h("div.narrow", {}, card("Settings", settingFacts(EXCHANGE_SETTINGS, exchange), more));
}
