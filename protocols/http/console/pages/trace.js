// Following messages as they are published, routed, delivered and settled.

import { h } from "../app/dom.js";
import { capital, exactTime } from "../app/format.js";
import { pattern, text } from "../components/fields.js";
import { badge, button, code, faint, heading, protocol } from "../components/parts.js";
import { column, table } from "../components/table.js";
import { watching } from "../components/watch.js";

const TONES = {
  acked: "good",
  unrouted: "warn",
  retried: "warn",
  refused: "bad",
  dead: "bad",
  discarded: "bad",
};
const SHOWN_DIGITS = 8;
const FIELDS = [
  pattern("pattern", "Pattern", { placeholder: "Any", hint: "Subjects, or routing keys." }),
  text("queue", "Queue", { placeholder: "Any", suggest: () => "queues" }),
  text("topic", "Topic", { placeholder: "Any", suggest: () => "topics" }),
  text("header", "Header", { placeholder: "Any", hint: "A name, or name=value." }),
];

export function tracePage(view) {
  let followed = null; // the id of the one message whose events are shown and kept
  const trim = (events) => events.filter(({ message }) => [null, message].includes(followed));

  function render(events, redraw) {
    const follow = (id) => () => {
      followed = id;
      redraw();
    };
    const id = ({ message }) =>
      h(
        "button.preview",
        { type: "button", title: "Show only this message", onclick: follow(message) },
        message.slice(0, SHOWN_DIGITS),
      );
    const columns = [
      column("Time", (event) => h("time", {}, exactTime(event.time).split(" ")[1])),
      column("Message", id),
      column("Event", ({ event }) => badge(capital(event), TONES[event])),
      column("Subject", ({ subject }) => (subject ? code(subject) : faint("–"))),
      column("Where and why", (event) => capital(event.why)),
      column("Client", client),
    ];
    const all = button("Show every message", follow(null), "small");
    return [
      followed !== null && h("div.pager", {}, h("span", {}, "Only ", code(followed)), all),
      table("Events", columns, trim(events), (event) => event.serial),
    ];
  }

  const about =
    "See what becomes of each message, and why. No body is shown, and nothing is taken.";
  const idle = "Narrow it down or not, and press Watch.";
  return [
    heading("Trace", { about }),
    watching(view, { path: "trace", fields: FIELDS, noun: "event", idle, render, trim }),
  ];
}

function client(event) {
  const names = [event.client, event.user].filter(Boolean).join(", ");
  return event.protocol ? [protocol(event.protocol), h("small", {}, names)] : faint("–");
}
