// MQTT's sessions, connected or not.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { duration, plural, time } from "../app/format.js";
import { may } from "../app/rights.js";
import { confirm } from "../components/dialog.js";
import { checkbox } from "../components/fields.js";
import { badge, button, chips, faint, heading, noneSeen } from "../components/parts.js";
import { actions, column, figure, listing } from "../components/table.js";

export function sessionsPage(view) {
  const mayEnd = (session) => session.user === view.caller.user || may(view, "manage");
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
        noneSeen(
          view,
          "sessions",
          "No sessions",
          "Connect an MQTT client, and its session appears.",
        ),
      columns: [
        column("Client id", (each) => [each.name, each.user && h("small", {}, each.user)], "name"),
        column("State", state, "connected"),
        column("Subscriptions", filters),
        column("Expires", expiry),
        figure("Backlog", "backlog"),
        figure("Unacknowledged", "unacked"),
        actions(
          (each) =>
            mayEnd(each) && button("End", () => end(view, each), "small", `End ${each.name}`),
        ),
      ],
    }),
  ];
}

function end(view, session) {
  const { name, will_subject: subject } = session;
  const will = checkbox("will", "Publish its will", {
    hint: `Subscribers to ${subject} get it, as if the client had been lost.`,
  });
  async function load(signal) {
    const { items } = await api.get("sessions", { search: name }, signal);
    return items.find((each) => each.name === name) ?? session;
  }
  confirm(view, {
    title: `End the session of ${name}?`,
    load,
    about: ({ backlog }) =>
      `Its connection, its subscriptions and its ${plural(backlog, "message")} go for good.`,
    fields: subject === null ? [] : [will],
    action: "End session",
    submit: (values) =>
      api.delete(["sessions", name], { will: values.will ? "publish" : "discard" }),
  });
}

function expiry({ expiry_ms: lasts, expires_at: at }) {
  if (at !== null) return h("time", {}, time(at));
  if (lasts === null) return faint("Never");
  return lasts ? `${duration(lasts)} after leaving` : "On leaving";
}
