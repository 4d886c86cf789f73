// Messages: the columns that list them, and the dialog that shows the whole of one.

import { h } from "../app/dom.js";
import { plural, reason, size, time } from "../app/format.js";
import { inform } from "./dialog.js";
import { badge, button, code, copyButton, facts, faint, row } from "./parts.js";
import { column, figure, table } from "./table.js";

const PREVIEW_CHARACTERS = 160;
const SHOWN_CHARACTERS = 100_000; // a browser labours over more
const DUMPED_BYTES = 4096;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

export const OFFSET = { ...column("Offset", (message) => message.offset), kind: "number" };
export const ARRIVED = column("Arrived", (message) => h("time", {}, time(message.arrived_at)));
export const SUBJECT = column("Subject", ({ subject }) =>
  subject === null ? faint("–") : code(subject),
);
export const KEY = column("Key", (message) => keyOf(message) ?? faint("–"));
export const SIZE = figure("Size", "size", size);

/** The start of the body, which opens the message. */
export function bodyColumn(view) {
  const cell = (message) =>
    h(
      "button.preview",
      { type: "button", onclick: () => showMessage(view, message) },
      preview(message),
    );
  return { title: "Body", cell, kind: "body" };
}

function preview({ body, size: bytes }) {
  if (body === undefined) return faint(`Binary, ${size(bytes)}`);
  return body.slice(0, PREVIEW_CHARACTERS).trim() || faint(bytes ? "Blank" : "Empty");
}

function keyOf({ key, key_base64: binary }) {
  if (binary !== undefined) return [code(binary), " ", badge("base64")];
  return key === null ? null : code(key);
}

function showMessage(view, message) {
  const { subject, exchange, deliveries, deaths } = message;
  const toldBelow = (name) => name === "x-death" && deaths.length > 0;
  const headers = Object.entries(message.headers).filter(([name]) => !toldBelow(name));
  const headerColumns = [
    column("Header", ([name]) => code(name)),
    column("Value", ([, value]) => code(value)),
  ];
  const deathColumns = [
    column("Died in", (death) => death.queue),
    column("Reason", (death) => reason(death.reason)),
    figure("Times", "count"),
    column("When", (death) => time(death.time)),
  ];
  inform(
    view,
    "Message",
    bodyOf(message),
    facts({
      Subject: subject !== null && code(subject),
      Exchange: subject === null && exchange !== "" && code(exchange),
      "Routing key": subject === null && message.routing_key !== "" && code(message.routing_key),
      Key: keyOf(message),
      Arrived: time(message.arrived_at),
      Size: plural(message.size, "byte"),
      Deliveries: deliveries ?? null,
      "Content type": message.content_type,
      "Correlation id": message.correlation_id,
      "Reply to": message.reply_to,
    }),
    headers.length > 0 && table("Headers", headerColumns, headers, ([name]) => name),
    deaths.length > 0 &&
      table("Deaths", deathColumns, deaths, (death) => death.queue + death.reason),
  );
}

function bodyOf({ body, body_base64: binary, size: bytes }) {
  const text = body?.slice(0, SHOWN_CHARACTERS) ?? dump(binary);
  const whole = body === undefined ? bytes <= DUMPED_BYTES : text === body;
  const shown = h("pre", { tabindex: 0, role: "region", "aria-label": "Body" }, text);
  const indent = button("Indent JSON", () => shown.replaceChildren(indented(text)), "small");
  const copy = copyButton(body ?? binary, body === undefined ? "Copy as base64" : "Copy body");
  return [shown, row(copy, isJson(text) && indent, !whole && faint("Only the start is shown."))];
}

function isJson(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

/** Token by token, since parsing would round long numbers and reorder keys. */
function indented(json) {
  let depth = 0;
  const newline = (change) => `\n${"  ".repeat(Math.min((depth += change), 40))}`;
  const spaced = (token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    if (token === ",") return token + newline(0);
    return token === ":" ? ": " : token;
  };
  return json.match(JSON_TOKEN).map(spaced).join("");
}

function dump(base64) {
  const hex = (number, digits) => number.toString(16).padStart(digits, "0");
  const line = (bytes, at) => {
    const codes = [...bytes].map((byte) => hex(byte.charCodeAt(0), 2)).join(" ");
    return `${hex(at * 16, 4)}  ${codes.padEnd(47)}  ${bytes.replace(/[^ -~]/g, ".")}`;
  };
  return atob(base64)
    .slice(0, DUMPED_BYTES)
    .match(/.{1,16}/gs)
    .map(line)
    .join("\n");
}
