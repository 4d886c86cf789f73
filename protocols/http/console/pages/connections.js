// Who is connected.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { time } from "../app/format.js";
import { confirm } from "../components/dialog.js";
import { button, faint, heading, placeholder, protocol } from "../components/parts.js";
import { actions, column, figure, listing } from "../components/table.js";

const peer = ({ host, port }) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

export function connectionsPage(view) {
  const close = (connection) =>
    confirm(view, {
      title: `Close ${connection.name || peer(connection)}?`,
      about: "What its consumers hold is delivered again. The client may well reconnect.",
      action: "Close connection",
      submit: () => api.delete(["connections", connection.id]),
    });
  const client = (each) => [each.name || faint("Unnamed"), h("small", {}, peer(each))];
  return [
    heading("Connections", { about: "The Kafka, AMQP and MQTT clients in this namespace." }),
    listing(view, {
      noun: "connections",
      path: "connections",
      key: (each) => each.id,
      empty: () =>
        placeholder(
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
        actions((each) =>
          button("Close", () => close(each), "small", `Close ${each.name || peer(each)}`),
        ),
      ],
    }),
  ];
}
