// Who is connected.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { time } from "../app/format.js";
import { confirm } from "../components/dialog.js";
import {
  button,
  code,
  faint,
  heading,
  link,
  noneSeen,
  placeholder,
  protocol,
} from "../components/parts.js";
import { actions, column, figure, listing } from "../components/table.js";

const peer = ({ host, port }) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

export function connectionsPage(view) {
  const close = (connection) =>
    confirm(view, {
      title: `Close ${connection.name || peer(connection)}?`,
      about: [
        "What its consumers hold is delivered again. The client may well reconnect.",
        connection.will_subject && [
          " Its will is published on ",
          code(connection.will_subject),
          ".",
        ],
      ],
      action: "Close connection",
      submit: () =>
        api.delete(["connections", connection.id]).catch((problem) => {
          throw problem.status === 404 ? new Error("That connection has ended already.") : problem;
        }),
    });
  const { id, user } = view.query;
  const closable = (each) => view.caller.admin || each.user === view.caller.user;
  const client = (each) => [each.name || faint("Unnamed"), h("small", {}, peer(each))];
  return [
    heading("Connections", { about: "The Kafka, AMQP and MQTT clients in this namespace." }),
    Boolean(id || user) &&
      h(
        "p",
        {},
        id ? "Only one connection. " : `Only those of ${user}. `,
        link("Show all", ["connections"]),
      ),
    listing(view, {
      noun: "connections",
      path: "connections",
      query: { id, user },
      key: (each) => each.id,
      empty: () =>
        id || user
          ? placeholder("Not connected", "It has ended, or is in another namespace.")
          : noneSeen(
              view,
              "connections",
              "Nobody is connected",
              "Point a Kafka, AMQP or MQTT client at this broker, and it appears here.",
            ),
      columns: [
        column("Client", client, "name"),
        column("Protocol", (each) => protocol(each.protocol), "protocol"),
        column("User", (each) => each.user || faint("–"), "user"),
        column("Since", (each) => h("time", {}, time(each.connected_at)), "connected_at"),
        figure("Published", "published"),
        figure("Delivered", "delivered"),
        figure("Consumers", "consumers"),
        actions(
          (each) =>
            closable(each) &&
            button("Close", () => close(each), "small", `Close ${each.name || peer(each)}`),
        ),
      ],
    }),
  ];
}
