// The settings of queues, topics and groups, as fields to edit and as facts to read.

import { HOUR_MS } from "../app/format.js";
import { exchangeLink } from "./bindings.js";
import {
  NAME,
  checkbox,
  choice,
  duration,
  integer,
  number,
  pairs,
  section,
  size,
  spelling,
  text,
} from "./fields.js";
import { facts, faint, link } from "./parts.js";

const UNLIMITED = { placeholder: "No limit" };
const FOR_EVER = -1;
const DEFAULT_EXCHANGE = "amq.default"; // RabbitMQ's name for the exchange whose name is empty

// A broadcasting group retries nothing.
const RETRIES = { when: ({ mode }) => mode !== "broadcasting" };

export const REDELIVERY = section("Redelivery and dead messages", [
  integer("max_redeliveries", "Most redeliveries", {
    ...UNLIMITED,
    ...RETRIES,
    hint: "After that, a message is dead.",
  }),
  duration("ack_timeout_ms", "Time to acknowledge", {
    placeholder: "None; 30 s over REST",
    least: 1,
  }),
  duration("redelivery_delay_ms", "Redelivery delay", {
    placeholder: "None",
    blank: 0,
    ...RETRIES,
  }),
  number("redelivery_backoff", "Delay multiplier", {
    placeholder: "1",
    blank: 1,
    least: 1,
    most: 1000,
    ...RETRIES,
  }),
  choice(
    "redeliver_to",
    "Redeliver to",
    { any: "Any consumer", same: "The same consumer" },
    RETRIES,
  ),
  text("dead_message_queue", "Dead message queue", {
    placeholder: "None",
    hint: "It is made if it is missing.",
    suggest: () => "queues",
    show: (name) => link(name, ["queues", name, "messages"]),
  }),
  checkbox("respect_dmq_eligible", "Keep only eligible dead messages", {
    hint: "Those sent with the header x-dmq-eligible. Other dead messages are discarded.",
    when: ({ dead_message_queue: name }) => Boolean(name),
  }),
]);

/** Whoever names a dead message queue here expects every dead message in it, unless they say not. */
export const DEAD_LETTERS = {
  prepare: (now) => ({
    ...now,
    respect_dmq_eligible: now.dead_message_queue !== null && now.respect_dmq_eligible,
  }),
  adjust(changes, before, { respect_dmq_eligible }) {
    if (changes.dead_message_queue) changes = { ...changes, respect_dmq_eligible };
    return changes.dead_letter_exchange === null ? { ...changes, dead_letter_key: null } : changes;
  },
};

export const ACCESS = [
  choice(
    "access",
    "Access",
    { "non-exclusive": "Round robin", exclusive: "Exclusive" },
    {
      hint: "Exclusive: the first consumer gets all, and the rest stand by.",
    },
  ),
  integer("max_consumers", "Most consumers", { ...UNLIMITED, least: 1 }),
];

export const LIMITS = section("Limits", [
  integer("max_messages", "Most messages", UNLIMITED),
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
    hint: `${DEFAULT_EXCHANGE} is the default exchange.`,
    suggest: () => "exchanges",
    read: (given) => (given.trim() === DEFAULT_EXCHANGE ? "" : given.trim() || null),
    write: (name) => name || DEFAULT_EXCHANGE,
    show: (name) => (name ? exchangeLink(name) : "The default exchange"),
  }),
  text("dead_letter_key", "Dead-letter routing key", {
    placeholder: "The message's own",
    when: ({ dead_letter_exchange: name }) => name !== "",
    applies: ({ dead_letter_exchange: name }) => name !== null,
  }),
  integer("max_priority", "Highest priority", {
    placeholder: "0",
    blank: 0,
    most: 255,
    fixed: true,
  }),
  duration("expires_ms", "Delete when unused for", { placeholder: "Never", least: 1 }),
]);

export const QUEUE = [...ACCESS, REDELIVERY, LIMITS, AMQP_OPTIONS];

export const TOPIC_NAME = {
  ...NAME,
  async check(name) {
    const meant = name.replaceAll("/", ".").replace(/[^\w.-]+/g, "-");
    const problem = "a topic's name can have only A-Z, a-z, 0-9, dots, _ and -";
    return meant === name ? [] : [{ text: name, problem, meant, invalid: true }];
  },
};

const ORDER = choice("fifo", "Order", {
  partition: "Within each partition",
  global: "Global, in one partition",
});

const PARTITIONS = integer("partitions", "Partitions", {
  placeholder: "The broker's default",
  hint: "They can be added, but not removed.",
  least: 1,
  blank: undefined,
  when: ({ fifo }) => fifo !== "global",
});

const RETENTION = text("retention_hours", "Retention", {
  placeholder: "The broker's default",
  hint: "Such as 72 h or 7 d, or “for ever”.",
  read(given) {
    if (/^for ?ever$/i.test(given.trim())) return FOR_EVER;
    const ms = duration().read(given);
    if (!ms || ms > duration().most) throw new Error("Give from 1 ms to 49710 d, or “for ever”.");
    return ms / HOUR_MS;
  },
  write: (hours) =>
    hours === FOR_EVER ? "For ever" : duration().write(Math.round(hours * HOUR_MS)),
});

export const TOPIC = [ORDER, PARTITIONS, RETENTION];

/** What a topic can still become: it loses no partition, so only one with one can be global. */
export const topicChanges = ({ partitions }) => [
  ...(partitions === 1 ? [ORDER] : []),
  { ...PARTITIONS, least: partitions, required: true, placeholder: null },
  RETENTION,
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
      hint: "Each message goes to one consumer, or to all. Broadcasting has no retries.",
      fixed: true,
    },
  ),
  text("tags", "Tags", {
    placeholder: "*",
    blank: "*",
    check: spelling("tags"),
    hint: "Such as paid || shipped; * is all.",
  }),
];

const applies = (field, values) => (field.applies ?? field.when)?.(values) !== false;

/** Leaves out the fields that are `fixed` at creation, and those that these rule out. */
export function changeable(fields, now) {
  const ruledOut = (field) => field.when === RETRIES.when && !applies(field, now);
  return fields
    .filter((field) => !field.fixed && !ruledOut(field))
    .map((field) => (field.fields ? { ...field, fields: changeable(field.fields, now) } : field));
}

/** What `fields` hold in `values`, for reading. `marks` gives what stands beside a field's value. */
export function settingFacts(fields, values, marks = () => null) {
  function shown({ name, show, choices, spell, write, placeholder, blank }) {
    const value = values[name];
    if (typeof value === "boolean") return value ? "Yes" : "No";
    if (value === blank) return faint(placeholder);
    return choices?.[value] ?? (show ?? spell ?? write)(value);
  }
  const some = fields.filter((field) => applies(field, values));
  return facts(Object.fromEntries(some.map((it) => [it.label, [shown(it), marks(it.name)]])));
}
