// Where a subject leads, and by which patterns.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { PROTOCOLS, plural } from "../app/format.js";
import { DESTINATION, EXCHANGE, KIND, PATTERN, bindingKey } from "../components/bindings.js";
import { choice, text } from "../components/fields.js";
import { form } from "../components/form.js";
import { card, heading, linkButton, placeholder, protocol } from "../components/parts.js";
import { afterTyping, column, table } from "../components/table.js";

const COLUMNS = [
  DESTINATION,
  KIND,
  column("Subscribed over", (each) => protocol(each.protocol)),
  { ...PATTERN, title: "Matched by" },
  EXCHANGE,
];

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

  const again = view.poll(load, ({ problem, subject, destinations }) => {
    asking.blame(problem);
    patch(
      region,
      destinations
        ? answer(subject, destinations)
        : placeholder("Type a subject", "Its destinations appear as you type."),
    );
  });
  const about = "Every queue, topic and MQTT subscriber that would get a message. Nothing is sent.";
  return [heading("Where would this go?", { about }), card(null, asking.element), region];
}

function answer(subject, bindings) {
  if (!bindings.length) {
    return placeholder(
      "Nowhere",
      "A message on this subject would be dropped. Subscribe a queue or a topic to keep it.",
    );
  }
  const places = new Set(bindings.map(({ kind, name }) => `${kind} ${name}`)).size;
  const summary = h("span", { role: "status" }, `${plural(places, "destination")}, one copy each.`);
  return [
    h("div.pager", {}, summary, linkButton("Send a message here", ["send"], { subject })),
    table("Destinations", COLUMNS, bindings, bindingKey),
  ];
}
