// Sending a message to a subject, a queue or a topic.

import { remember } from "../app/address.js";
import { Problem, api } from "../app/api.js";
import { h } from "../app/dom.js";
import { count, plural, sentence } from "../app/format.js";
import { destination } from "../components/bindings.js";
import {
  body,
  checkbox,
  choice,
  duration,
  literal,
  pairs,
  section,
  text,
} from "../components/fields.js";
import { form } from "../components/form.js";
import { badge, card, heading, link } from "../components/parts.js";
import { column, table } from "../components/table.js";

// These fields travel as headers, whose names count towards the size.
const PROPERTIES = {
  content_type: "content-type",
  correlation_id: "correlation-id",
  reply_to: "reply-to",
};

const target = (kind, more) => ({ required: true, when: ({ to }) => to === kind, ...more });

const FIELDS = [
  choice("to", "Send to", {
    subject: "A subject, for every protocol",
    queue: "A queue",
    topic: "A topic",
  }),
  text("subject", "Subject", target("subject", { placeholder: "orders/eu/created" })),
  literal("queue", "Queue", target("queue", { suggest: () => "queues" })),
  literal("topic", "Topic", target("topic", { suggest: () => "topics" })),
  body("body", "Body"),
  section("Key, headers and options", [
    literal("key", "Key", { hint: "In a topic, it picks the partition." }),
    choice("encoding", "The body is", { text: "Text", base64: "Base64" }),
    text("content_type", "Content type", { placeholder: "application/json" }),
    duration("delay", "Delay", { placeholder: "None" }),
    text("correlation_id", "Correlation id"),
    text("reply_to", "Reply to"),
    pairs("headers", "Headers", { placeholder: "x-tags: paid", hint: "One a line." }),
    checkbox("eligible", "Eligible for a dead message queue"),
    checkbox("retain", "Retain for later MQTT subscribers", { when: ({ to }) => to === "subject" }),
  ]),
];

export function sendPage(view, traffic) {
  const remaining = h("span.remaining");
  const outcome = h("div.stack", { role: "status" });
  let limit = null;

  function measure({ draft }) {
    if (limit === null) return;
    const left = limit - sizeOf(messageOf(draft()));
    remaining.classList.toggle("error", left < 0);
    remaining.textContent =
      left < 0
        ? `${plural(-left, "byte")} over the limit`
        : `${count(left)} of ${count(limit)} bytes left`;
  }

  const sending = form({
    fields: FIELDS,
    values: view.query,
    action: "Send",
    extra: remaining,
    changed: measure,
    async submit(values) {
      const { to, subject, queue, topic } = values;
      remember({ to, subject, queue, topic });
      outcome.replaceChildren();
      try {
        outcome.append(await send(values));
      } catch (problem) {
        if (!problem.destinations?.length) throw located(problem, to);
        outcome.append(...refusal(problem.destinations));
      }
      outcome.scrollIntoView({ block: "nearest" });
    },
  });

  traffic.watch(view, ({ node }) => {
    if (limit === node.http_max_message_bytes) return;
    limit = node.http_max_message_bytes;
    measure(sending);
  });
  return [
    heading("Send a message"),
    h("div.narrow.stack", {}, card(null, sending.element), outcome),
  ];
}

/** Gives a notice that says where the message went. */
async function send(values) {
  const { to, subject, queue, topic, retain } = values;
  const messages = [messageOf(values)];
  const sent = (...words) => h("p.notice.good", {}, words);
  if (to === "queue") {
    await api.post(["queues", queue, "messages"], { messages });
    return sent("Sent to ", link(queue, ["queues", queue, "messages"]), ".");
  }
  if (to === "topic") {
    const [place] = (await api.post(["topics", topic, "messages"], { messages })).messages;
    const words = `partition ${place.partition}, offset ${place.offset}`;
    return sent("Stored at ", link(words, ["topics", topic, "messages"], place), ".");
  }
  const { routed } = await api.post("publish", { messages: [{ ...messages[0], subject, retain }] });
  if (routed) return sent("Sent. ", link("See where it went", ["route"], { subject }), ".");
  if (retain) return sent("Sent with the retain flag. Nothing subscribes to this subject yet.");
  return h("p.notice.warn", {}, "Nothing subscribes to this subject, so the message was dropped.");
}

/** Says which destinations refused the message and why, and which have kept it all the same. */
function refusal(destinations) {
  const words = destinations.some((each) => each.kept)
    ? "Some destinations refused it. The others kept a copy, so sending it again doubles theirs."
    : "It was refused, and nothing kept a copy.";
  const named = (each) => (each.name === null ? "Those that you may not see" : destination(each));
  const outcome = ({ kept, refused, reason }) => [
    refused > 0 && badge("Refused", "bad"),
    kept > 0 && badge("Kept a copy", "good"),
    reason && h("small", {}, sentence(reason)),
  ];
  const columns = [column("Destination", named), column("Outcome", outcome)];
  const key = (each) => `${each.kind} ${each.name}`;
  return [h("p.notice.bad", {}, words), table("Outcomes", columns, destinations, key)];
}

/** Some refusals name no field, or name one that the form spells otherwise. */
function located(problem, to) {
  if (problem.status === 404) return new Problem({ detail: problem.message, field: to });
  if (problem.status === 413) return new Problem({ detail: problem.message, field: "body" });
  if (problem.field?.endsWith("body_base64"))
    return new Problem({ detail: "This is not base64.", field: "body" });
  return problem;
}

function messageOf(values) {
  const headers = { ...values.headers };
  if (values.delay) headers["x-delay"] = String(values.delay);
  if (values.eligible) headers["x-dmq-eligible"] = "true";
  const content =
    values.encoding === "base64"
      ? { body_base64: values.body.replace(/\s/g, "") }
      : { body: values.body };
  const properties = Object.fromEntries(
    Object.keys(PROPERTIES).map((name) => [name, values[name]]),
  );
  return { ...content, ...properties, key: values.key, headers };
}

/** As the broker counts: the body, the key, and each header's name and value. */
function sizeOf(message) {
  const headers = { ...message.headers };
  for (const [field, name] of Object.entries(PROPERTIES))
    if (message[field]) headers[name] = message[field];
  const texts = [message.body, message.key, ...Object.entries(headers).flat()];
  const binary = Math.floor(((message.body_base64 ?? "").replace(/=/g, "").length * 3) / 4);
  return binary + new TextEncoder().encode(texts.join("")).length;
}
