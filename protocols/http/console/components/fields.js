// The kinds of form field: the control of each, and how its text becomes a value and back.
//
// A field may have a `hint`, a `placeholder`, be `required`, be shown only `when(texts)` holds,
// `suggest` names, and have a `blank`: the value that it has when left empty.

import { h } from "../app/dom.js";
import { DURATIONS, SIZES, exactly, readAmount } from "../app/format.js";

const LITERALLY = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

const input = (type, more) => () => h("input", { type, ...LITERALLY, ...more });
const area = (rows) => () => h("textarea", { rows, ...LITERALLY });
const splitLines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

function kind(traits) {
  const usual = { control: input("text"), read: (text) => text, write: String, blank: null };
  return (name, label, options) => ({ ...usual, ...traits, name, label, ...options });
}

function amount(units, examples) {
  return kind({
    read: (text) =>
      readAmount(text, units) ?? refuse(`Give a number and a unit, such as ${examples}.`),
    write: (value) => exactly(value, units),
  });
}

function refuse(advice) {
  throw new Error(advice);
}

export const text = kind({});
export const body = kind({ control: area(8), blank: "", wide: true });
export const size = amount(SIZES, "512 KB or 10 GB");
export const duration = amount(DURATIONS, "500 ms, 30 s, 5 m, 72 h or 7 d");
export const password = kind({ control: input("password", { autocomplete: "new-password" }) });

export const moment = kind({
  control: input("datetime-local", { step: 1 }),
  read: (text) => new Date(text).toISOString(),
  write: (iso) => new Date(iso).toLocaleString("sv").replace(" ", "T"),
});

export const number = kind({
  control: input("text", { inputmode: "decimal" }),
  read(text) {
    const spelt = /^-?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?$/.test(text.trim());
    return spelt ? Number(text.replaceAll(",", "")) : refuse("Give a number.");
  },
});

export const lines = kind({
  control: area(3),
  read: splitLines,
  write: (list) => list.join("\n"),
  blank: [],
  wide: true,
});

/** Lines of `name: value`, as an object. */
export const pairs = kind({
  control: area(3),
  read(text) {
    const pair = (line) =>
      /^(.+?)\s*[:=]\s*(.*)$/.exec(line)?.slice(1) ?? refuse(`Write “${line}” as name: value.`);
    return Object.fromEntries(splitLines(text).map(pair));
  },
  write: (values) =>
    Object.entries(values)
      .map((pair) => pair.join(": "))
      .join("\n"),
  blank: {},
  wide: true,
});

export const checkbox = kind({
  control: input("checkbox"),
  read: () => true,
  blank: false,
  wide: true,
});

/** `choices` has each value's text. The first is the default. */
export function choice(name, label, choices, options) {
  const option = ([value, title]) => h("option", { value }, title);
  const control = () => h("select", {}, Object.entries(choices).map(option));
  return kind({ control, choices })(name, label, options);
}

/** Fields that are folded away until they are wanted or wrong. */
export const section = (title, fields) => ({ title, fields });

export const NAME = text("name", "Name", { required: true, wide: true });

export const PATTERN_HINT =
  "* is one level, ord* one with that prefix, and a last > all the rest. A leading ! excludes.";
