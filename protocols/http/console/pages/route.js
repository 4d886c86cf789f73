// Where a subject leads, and by which patterns.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { PROTOCOLS, plural, sentence } from "../app/format.js";
import { may } from "../app/rights.js";
import { DESTINATION, EXCHANGE, KIND, PATTERN, bindingKey } from "../components/bindings.js";
import { choice, text } from "../components/fields.js";
import { form } from "../components/form.js";
import {
  badge,
  card,
  heading,
  linkButton,
  placeholder,
  protocol,
  warnings,
} from "../components/parts.js";
import { afterTyping, column, table } from "../components/table.js";

const OUTCOMES = {
  kept: ["Keeps it", "good"],
  displaces: ["Drops its oldest", "warn"],
  waits: ["Gets it later", "warn"],
  refused: ["Refuses it", "bad"],
  discarded: ["Discards it", "bad"],
  forwarded: ["Routes it on"],
};

const outcome = (each) => [
  badge(...OUTCOMES[each.outcome]),
  each.reason && h("small", {}, sentence(each.reason)),
];
const MATCHED = { ...PATTERN, title: "Matched by" };
const COLUMNS = [
  DESTINATION,
  column("Outcome", outcome),
  KIND,
  MATCHED,
  column("Subscribed over", (each) => protocol(each.protocol)),
  EXCHANGE,
];
const EXCLUDED = [DESTINATION, column("Why not", (each) => sentence(each.reason)), KIND, MATCHED];

export function routePage(view) {
  const region = h("div.stack");
  const hint =
    "Levels are split by slashes. A Kafka topic or amq.topic key a.b is the subject a/b.";
  const asking = form({
    kind: "inline",
    fields: [
      text("subject", "Subject", { placeholder: "orders/eu/created", hint }),
      choice("protocol", "Published over", PROTOCOLS),
    ],
    values: { protocol: "http", ...view.query },
    submit: () => again(),
    changed: afterTyping(view, () => {
      remember(asking.draft());
      again();
    }),
  });

  async function load(signal) {
    const question = asking.draft();
    return question.subject
      ? api.get("route", question, signal).catch((problem) => ({ problem }))
      : {};
  }

  const again = view.poll(load, ({ problem, ...found }) => {
    asking.blame(problem);
    patch(
      region,
      found.destinations
        ? answer(view, found)
        : placeholder("Type a subject", "Its destinations appear as you type."),
    );
  });
  const about = "Every queue, topic and MQTT subscriber that would get a message. Nothing is sent.";
  return [heading("Where would this go?", { about }), card(null, asking.element), region];
}

function answer(view, { subject, destinations, excluded, hidden, notes }) {
  const send = may(view, "write") && linkButton("Send a message here", ["send"], { subject });
  const summary = h("span", { role: "status" }, summarise(destinations, hidden));
  const nowhere =
    "A message on this subject would be dropped. Subscribe a queue or a topic to keep it.";
  return [
    h("div.stack", {}, warnings(notes)),
    destinations.length + hidden
      ? h("div.pager", {}, summary, send)
      : placeholder("Nowhere", nowhere),
    destinations.length > 0 && table("Destinations", COLUMNS, destinations, bindingKey),
    excluded.length > 0 && [
      h("h2", {}, "These match, but would not get it"),
      table("Excluded", EXCLUDED, excluded, bindingKey),
    ],
  ];
}

function summarise(destinations, hidden) {
  const places = (some) => new Set(some.map(({ kind, name }) => `${kind} ${name}`)).size;
  const ends = destinations.filter((each) => each.outcome !== "forwarded");
  const failing = places(ends.filter((each) => OUTCOMES[each.outcome][1] === "bad"));
  const keeping = places(ends) - failing;
  return [
    (keeping > 0 || !hidden) && `${plural(keeping, "destination")} would keep a copy. `,
    failing > 0 && `${plural(failing, "destination")} would not. `,
    hidden > 0 && `It would reach ${plural(hidden, "destination")} that you may not see.`,
  ];
}
