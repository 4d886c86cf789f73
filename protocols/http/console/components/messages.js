// Messages: the columns that list them, and the dialog that shows the whole of one.

import { h, patch } from "../app/dom.js";
import { count, exactTime, plural, reason, size, time } from "../app/format.js";
import { bytesAt } from "./bytes.js";
import { inform } from "./dialog.js";
import { badge, code, copyButton, facts, faint, row } from "./parts.js";
import { column, figure, table } from "./table.js";

const PREVIEW_CHARACTERS = 160;
const PREVIEW_BYTES = 16;
const KEY_CHARACTERS = 64;

export const moment = (ms) => (ms === null ? faint("–") : h("time", {}, time(ms)));

export const OFFSET = { ...column("Offset", (message) => message.offset), kind: "number" };
export const ARRIVED = column("Arrived", (message) => moment(message.arrived_at));
export const TIMESTAMP = column("Timestamp", (message) => moment(message.timestamp));
/** A message that did not come by the mesh has only its routing key. */
export const SUBJECT = column("Subject", ({ subject, routing_key: key }) =>
  subject || key ? code(subject ?? key) : faint("–"),
);
export const KEY = column("Key", (message) => {
  const key = bytesAt(message, "key");
  return key ? short(key, "auto", key.binary ? PREVIEW_BYTES : KEY_CHARACTERS) : faint("–");
});
export const SIZE = figure("Size", "size", size);

/** The start of the body, which opens the message. */
export function bodyColumn(view) {
  const cell = (message) =>
    h(
      "button.preview",
      { type: "button", onclick: (click) => click.detail > 1 || showMessage(view, message) },
      preview(message),
    );
  return { title: "Body", cell, kind: "body" };
}

function preview(message) {
  const body = bytesAt(message, "body");
  if (message.tombstone) return faint("Tombstone");
  if (body.binary) return faint(`Binary, ${size(message.size)}`);
  return body.text.slice(0, PREVIEW_CHARACTERS).trim() || faint(message.size ? "Blank" : "Empty");
}

/** A value on a line. In the form `auto`, it is hex if it is binary. */
function short(value, form, most) {
  if (value === null) return faint("Null");
  const shown = form === "auto" ? (value.binary ? "hex" : "text") : form;
  const [text, whole] = value.as(shown, most);
  if (!text) return faint("Empty");
  return [code(whole ? text : `${text}…`), form === "auto" && value.binary && badge("hex")];
}

function showMessage(view, message) {
  const [details, named] = [h("div.stack"), message.key ?? message.key_base64 ?? null];
  const showDetails = (form) => patch(details, metadata(message, form));
  const some =
    named !== null || message.header_list.length + Object.keys(message.properties).length;
  const forms = { auto: "Auto", text: "Text", json: "JSON", hex: "Hex" };
  const choosing = switcher("Key, headers and properties as", forms, "auto", showDetails);
  inform(view, "Message", bodyOf(message), Boolean(some) && choosing, details);
}

/** Buttons of which one is pressed. `choose` is called with its value, at first and on a change. */
function switcher(label, choices, first, choose) {
  const group = h("div.switcher", { role: "group", "aria-label": label });
  function pick(chosen) {
    const option = ([value, text]) => {
      const state = { "aria-pressed": String(value === chosen), onclick: () => pick(value) };
      return h("button", { type: "button", ...state }, text);
    };
    patch(group, h("span", { "aria-hidden": "true" }, label), Object.entries(choices).map(option));
    choose(chosen);
  }
  pick(first);
  return group;
}

function bodyOf(message) {
  if (message.tombstone) {
    const about = " It has no body, not even an empty one. Compaction takes it to delete its key.";
    return h("p.notice.accent", {}, h("strong", {}, "Tombstone."), about);
  }
  const body = bytesAt(message, "body");
  const shown = h("pre", { tabindex: 0, role: "region", "aria-label": "Body" });
  const cut = faint("Only the start is shown.");
  function show(form) {
    const [text, whole] = body.as(form);
    shown.replaceChildren(text || faint("Empty"));
    shown.className = form;
    cut.hidden = whole;
  }
  const forms = { text: "Text", ...(body.isJson && { json: "JSON" }), dump: "Hex" };
  const choosing = switcher("Body as", forms, body.binary ? "dump" : "text", show);
  const copy = body.binary
    ? copyButton(() => body.toBase64(), "Copy as base64")
    : copyButton(body.text, "Copy body");
  return [row(choosing, copy, cut), shown];
}

function metadata(message, form) {
  const { subject, exchange, deaths, properties } = message;
  const key = bytesAt(message, "key");
  const toldBelow = ({ name }) => name === "x-death" && deaths.length > 0;
  const headers = message.header_list
    .filter((header) => !toldBelow(header))
    .map((header) => [header.name, short(bytesAt(header, "value"), form)]);
  const own = Object.entries(properties).map(([field, value]) => {
    const name = field.replace(/_base64$/, "");
    return [name, typeof value === "string" ? short(bytesAt(properties, name), form) : `${value}`];
  });
  const inTopic = "offset" in message && !("state" in message) && !message.queued;
  return [
    facts({
      Subject: subject !== null && code(subject),
      Exchange: subject === null && exchange !== "" && code(exchange),
      "Routing key": subject === null && message.routing_key !== "" && code(message.routing_key),
      Key: key && short(key, form),
      Partition: inTopic && String(message.partition),
      Offset: inTopic && String(message.offset),
      Timestamp: message.timestamp !== null && exactTime(message.timestamp),
      Arrived: exactTime(message.arrived_at),
      Due: Boolean(message.due_at) && exactTime(message.due_at),
      Size: plural(message.size, "byte"),
      Deliveries: "deliveries" in message && deliveries(message),
      "Content type": message.content_type,
      "Correlation id": message.correlation_id,
      "Reply to": message.reply_to,
    }),
    pairTable("Headers", "Header", headers),
    pairTable("Properties", "Property", own),
    deaths.length > 0 && table("Deaths", DEATH_COLUMNS, deaths, (each) => each.queue + each.reason),
  ];
}

/** A dead message's deliveries are those that it had in the queue where it died. */
export function deliveries({ dead, deliveries: here, deaths: [death] }) {
  return count(dead && !here ? death.deliveries : here);
}

const DEATH_COLUMNS = [
  column("Died in", (death) => death.queue),
  column("Reason", (death) => reason(death.reason)),
  figure("Times", "count"),
  figure("Deliveries", "deliveries"),
  column("First", (death) => moment(death.time)),
];

function pairTable(label, title, pairs) {
  const columns = [column(title, ([name]) => code(name)), column("Value", ([, value]) => value)];
  return pairs.length > 0 && table(label, columns, pairs, (pair) => pairs.indexOf(pair));
}
