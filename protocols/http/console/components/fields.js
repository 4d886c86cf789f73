// The kinds of form field: the control of each, and how its text becomes a value and back.
//
// A field may have a `hint`, a `placeholder`, be `required`, be shown only `when(texts)` holds,
// `suggest` names, and have a `blank`: the value that it has when left empty. An amount may have a
// `least` and a `most`. `check(value, texts)` resolves to the likely slips in a valid value.

import { api } from "../app/api.js";
import { h } from "../app/dom.js";
import { DURATIONS, SIZES, count, exactly, readAmount, visibly } from "../app/format.js";

const LONGEST_MS = 49_710 * DURATIONS.d; // the broker's limit, in whole days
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

function amount(units, examples, most) {
  return kind({
    read: (text) =>
      readAmount(text, units) ?? refuse(`Give a number and a unit, such as ${examples}.`),
    write: (value) => exactly(value, units),
    most,
  });
}

function refuse(advice) {
  throw new Error(advice);
}

/** Asks the broker what is probably misspelt. Its rules are those of the command line too. */
export const spelling = (kind) => async (value) =>
  (await api.get("spelling", { kind, text: [value].flat() })).slips;

export const slipAdvice = ({ text, problem, meant }) =>
  `In “${visibly(text)}”, ${problem}. Did you mean “${meant}”?`;

export const text = kind({ read: (given) => given.trim() || null });
export const literal = kind({}); // its outer spaces count
export const pattern = (name, label, options) =>
  text(name, label, { check: spelling("pattern"), ...options });
export const body = kind({ control: area(8), blank: "", wide: true });
export const size = amount(SIZES, "512 KB or 10 GB", 4096 * SIZES.TB);
export const duration = amount(DURATIONS, "500 ms, 30 s, 5 m, 72 h or 7 d", LONGEST_MS);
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

export const integer = kind({
  control: input("text", { inputmode: "numeric" }),
  read(text) {
    const value = number().read(text);
    return Number.isInteger(value) ? value : refuse("Give a whole number.");
  },
  spell: count,
  least: 0,
  most: Number.MAX_SAFE_INTEGER,
});

/** Names with commas between them, as a list. */
export const names = kind({
  read: (text) => splitLines(text.replaceAll(",", "\n")),
  write: (list) => list.join(", "),
  blank: [],
});

export const lines = kind({
  control: area(3),
  read: splitLines,
  write: (list) => list.join("\n"),
  blank: [],
  wide: true,
});

export const patterns = (name, label, options) =>
  lines(name, label, { control: area(2), check: spelling("pattern"), ...options });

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
