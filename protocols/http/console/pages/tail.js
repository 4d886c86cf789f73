// Watching messages pass on the mesh.

import { PATTERN_HINT, pattern } from "../components/fields.js";
import { ARRIVED, SIZE, SUBJECT, bodyColumn } from "../components/messages.js";
import { heading } from "../components/parts.js";
import { table } from "../components/table.js";
import { watching } from "../components/watch.js";

const KEPT_BYTES = 32 * 2 ** 20;
const FIELDS = [
  pattern("pattern", "Pattern", { placeholder: ">", blank: ">", hint: PATTERN_HINT }),
];

export function tailPage(view) {
  const columns = [ARRIVED, SUBJECT, bodyColumn(view), SIZE];
  const render = (messages) => table("Messages", columns, messages, (each) => each.serial);
  const about = "See messages as they pass, from every protocol. Nothing is taken from anyone.";
  const idle = "Give a pattern, or > for everything, and press Watch.";
  return [
    heading("Tail", { about }),
    watching(view, { path: "tail", fields: FIELDS, noun: "message", idle, render, trim }),
  ];
}

function trim(messages) {
  let bytes = 0;
  return messages.filter((each) => (bytes += each.size) <= KEPT_BYTES);
}
