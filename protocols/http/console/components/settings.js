// The settings of queues, topics and groups, as fields to edit and as facts to read.

import { go } from "../app/address.js";
import { api, create } from "../app/api.js";
import { HOUR_MS } from "../app/format.js";
import { ask, confirm } from "./dialog.js";
import { NAME, checkbox, choice, duration, number, pairs, section, size, text } from "./fields.js";
import { button, facts, faint, link, toast } from "./parts.js";

const UNLIMITED = { placeholder: "No limit" };
const FOR_EVER = -1;

export const REDELIVERY = section("Redelivery and dead messages", [
  number("max_redeliveries", "Most redeliveries", {
    ...UNLIMITED,
    hint: "After that, a message is dead.",
  }),
  duration("ack_timeout_ms", "Time to acknowledge", { placeholder: "None; 30 s over REST" }),
  duration("redelivery_delay_ms", "Redelivery delay", { placeholder: "None", blank: 0 }),
  number("redelivery_backoff", "Delay multiplier", { placeholder: "1", blank: 1 }),
  choice("redeliver_to", "Redeliver to", { any: "Any consumer", same: "The same consumer" }),
  text("dead_message_queue", "Dead message queue", {
    placeholder: "None",
    hint: "It is made if it is missing.",
    show: (name) => link(name, ["queues", name, "messages"]),
  }),
  checkbox("respect_dmq_eligible", "Keep only eligible dead messages", {
    hint: "Those sent with the header x-dmq-eligible. Other dead messages are discarded.",
  }),
]);

export const ACCESS = [
  choice(
    "access",
    "Access",
    { "non-exclusive": "Round robin", exclusive: "Exclusive" },
    {
      hint: "Exclusive: the first consumer gets all, and the rest stand by.",
    },
  ),
  number("max_consumers", "Most consumers", UNLIMITED),
];

export const LIMITS = section("Limits", [
  number("max_messages", "Most messages", UNLIMITED),
  size("max_bytes", "Most bytes", UNLIMITED),
  choice("overflow", "When full", {
    "reject-publish": "Refuse new messages",
    "drop-head": "Drop the oldest",
    "reject-publish-dlx": "Refuse and dead-letter",
  }),
  duration("ttl_ms", "Time to live", UNLIMITED),
]);

export const AMQP_OPTIONS = section("AMQP options", [
  text("dead_letter_exchange", "Dead-letter exchange", {
    placeholder: "None",
    show: (name) => name || "The default",
  }),
  text("dead_letter_key", "Dead-letter routing key", { placeholder: "The message's own" }),
  number("max_priority", "Highest priority", { placeholder: "0", blank: 0 }),
  duration("expires_ms", "Delete when unused for", { placeholder: "Never" }),
]);

export const QUEUE = [...ACCESS, REDELIVERY, LIMITS, AMQP_OPTIONS];

const RETENTION = duration("retention_hours", "Retention");

export const TOPIC = [
  choice("fifo", "Order", {
    partition: "Within each partition",
    global: "Global, in one partition",
  }),
  number("partitions", "Partitions", {
    placeholder: "The broker's default",
    hint: "They can be added, but not removed.",
    when: ({ fifo }) => fifo !== "global",
  }),
  {
    ...RETENTION,
    placeholder: "The broker's default",
    hint: "Such as 72 h or 7 d, or “for ever”.",
    read: (given) =>
      /^for ?ever$/i.test(given.trim()) ? FOR_EVER : RETENTION.read(given) / HOUR_MS,
    write: (hours) =>
      hours === FOR_EVER ? "For ever" : RETENTION.write(Math.round(hours * HOUR_MS)),
  },
];

export const TOPIC_CONFIG = section("Kafka configs", [
  pairs("config", "Configs", { placeholder: "cleanup.policy: compact", hint: "One a line." }),
]);

export const GROUP = [
  choice(
    "mode",
    "Mode",
    { clustering: "Clustering", broadcasting: "Broadcasting" },
    {
      hint: "Each message goes to one consumer, or to all.",
    },
  ),
  text("tags", "Tags", {
    placeholder: "*",
    blank: "*",
    hint: "Such as paid || shipped; * is all.",
  }),
];

export const DEFAULTS = { respect_dmq_eligible: true };

/** What `fields` hold in `values`, for reading. */
export function settingFacts(fields, values) {
  function shown({ name, show, choices, write, placeholder, blank }) {
    const value = values[name];
    if (typeof value === "boolean") return value ? "Yes" : "No";
    if (value === blank) return faint(placeholder);
    return choices?.[value] ?? (show ?? write)(value);
  }
  return facts(Object.fromEntries(fields.map((field) => [field.label, shown(field)])));
}

/** Makes one more in `collection`, and goes to its page. */
export function createButton(view, noun, collection, fields, page = (name) => [collection, name]) {
  async function submit(_, { name, ...changes }) {
    await create(collection, name, changes);
    go(page(name));
  }
  const options = {
    title: `New ${noun}`,
    fields: [NAME, ...fields],
    values: DEFAULTS,
    action: "Create",
  };
  return button(`New ${noun}`, () => ask(view, { ...options, submit }), "primary");
}

/** Sends only what was edited. `adjust(changes, before)` may have the last word on that. */
export function editButton(view, path, fields, adjust = (changes) => changes) {
  return button("Edit", async () => {
    const values = await api.get(path);
    async function submit(_, changes) {
      await api.put(path, adjust(changes, values));
      toast("Saved.");
    }
    ask(view, { title: `Edit ${values.name}`, fields, values, action: "Save", submit });
  });
}

/** `about(latest)` says what would be lost. Afterwards it goes to the page at `parent`. */
export function deleteButton(view, noun, path, parent, about) {
  async function submit() {
    await api.delete(path);
    toast(`Deleted the ${noun} ${path.at(-1)}.`);
    go(parent);
  }
  async function onclick() {
    const latest = await api.get(path);
    confirm(view, {
      title: `Delete ${latest.name}?`,
      about: about(latest),
      action: `Delete ${noun}`,
      submit,
    });
  }
  return button("Delete", onclick, "danger");
}
