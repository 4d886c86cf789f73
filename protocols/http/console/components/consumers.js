// The consumers of a queue or a group.

import { badge, faint, link, placeholder, protocol } from "./parts.js";
import { column, figure, listing } from "./table.js";

export function consumerListing(view, path, advice) {
  const connection = ({ address, connection: id }) =>
    address ? link(address, ["connections"], { id }) : faint("–");
  return listing(view, {
    noun: "consumers",
    path: [...path, "consumers"],
    key: (each) => `${each.connection} ${each.user} ${each.name}`,
    empty: () => placeholder("No consumers", advice),
    columns: [
      column("Name", (each) => each.name || faint("Unnamed"), "name"),
      column("Protocol", (each) => protocol(each.protocol), "protocol"),
      column("User", (each) => each.user || faint("–"), "user"),
      column(
        "State",
        (each) => (each.active ? badge("Active", "good") : badge("Standby")),
        "active",
      ),
      figure("Delivered", "delivered"),
      figure("Unacknowledged", "unacked"),
      column("Connection", connection),
    ],
  });
}

/** A member is not tied to one connection, so it links to all that have its client id. */
export function memberListing(view, path) {
  const client = ({ client_id: id }) =>
    id ? link(id, ["connections"], { search: id }) : faint("–");
  return listing(view, {
    noun: "consumers",
    path: [...path, "members"],
    key: (each) => each.id,
    empty: () => placeholder("No consumers", "Its lag only grows until one joins."),
    columns: [
      column("Client id", client, "client_id"),
      column("Host", (each) => each.host, "host"),
      column("Member id", (each) => each.id, "id"),
      column("Instance id", (each) => each.instance_id ?? faint("–"), "instance_id"),
    ],
  });
}
