// MQTT's sessions, connected or not.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { duration, plural, time } from "../app/format.js";
import { confirm } from "../components/dialog.js";
import { badge, button, chips, faint, heading, placeholder } from "../components/parts.js";
import { actions, column, figure, listing } from "../components/table.js";

export function sessionsPage(view) {
  const end = (session) =>
    confirm(view, {
      title: `End the session of ${session.name}?`,
      about: [
        "Its connection, its subscriptions and its ",
        plural(session.ready + session.unacked, "message"),
        " go for good.",
      ],
      action: "End session",
      submit: () => api.delete(["sessions", session.name]),
    });
  const state = (each) => [
    each.connected ? badge("Connected", "good") : badge("Away"),
    each.has_will && badge("Will"),
  ];
  const filters = (each) =>
    chips(
      each.subscriptions.map(({ filter, qos }) => `${filter} · QoS ${qos}`),
      3,
    );
  return [
    heading("MQTT sessions", {
      about: "A session keeps a client's subscriptions and messages while it is away.",
    }),
    listing(view, {
      noun: "sessions",
      path: "sessions",
      empty: () =>
        placeholder("No sessions", "Connect an MQTT client, and its session appears here."),
      columns: [
        column("Client id", (each) => [each.name, each.user && h("small", {}, each.user)], "name"),
        column("State", state, "connected"),
        column("Subscriptions", filters),
        column("Expires", expiry),
        figure("Ready", "ready"),
        figure("Unacknowledged", "unacked"),
        actions((each) => button("End", () => end(each), "small", `End ${each.name}`)),
      ],
    }),
  ];
}

function expiry({ expiry_ms: lasts, expires_at: at }) {
  if (at !== null) return h("time", {}, time(at));
  if (lasts === null) return faint("Never");
  return lasts ? `${duration(lasts)} after leaving` : "On leaving";
}
