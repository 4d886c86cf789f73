// Forms, which show each error beside the field that it names.

import { h } from "../app/dom.js";
import { sentence } from "../app/format.js";
import { Entry } from "./entry.js";
import { isRepeat, row } from "./parts.js";

/**
 * `submit(values, changes)` gets the values of the fields on show, and those of them that differ
 * from `values` as first given. `changed(form)` is called after each edit. `note` stands
 * between the fields and the buttons.
 */
export function form({
  fields,
  values = {},
  action,
  tone = "primary",
  submit,
  changed,
  extra,
  note,
  kind,
}) {
  const entries = [];
  const failure = h("div", { role: "alert" });
  const onclick = (click) => !isRepeat(click);
  const go = action && h("button.button", { type: "submit", class: tone, onclick }, action);
  const shown = () => entries.filter((entry) => !entry.element.hidden);
  const read = (some) => Object.fromEntries(some.map((entry) => [entry.field.name, entry.value()]));
  const texts = () => Object.fromEntries(entries.map((entry) => [entry.field.name, entry.text()]));

  function place(field) {
    if (field.fields) {
      return h(
        "details",
        {},
        h("summary", {}, field.title),
        h("div.fields", {}, field.fields.map(place)),
      );
    }
    entries.push(new Entry(field, values[field.name], texts));
    return entries.at(-1).element;
  }

  function arrange() {
    const now = texts();
    for (const { field, element } of entries) element.hidden = field.when?.(now) === false;
  }

  function explain(text, field) {
    const all = entries.map((entry) => entry.field);
    return reworded(text, all, field);
  }

  function culprit(problem) {
    const names = problem?.field?.split(/[.[\]]/) ?? [];
    return shown().find((entry) => names.includes(entry.field.name));
  }

  /** Shows a refusal beside the field that it names, until the next edit of any field. */
  function warn(problem) {
    const faulty = culprit(problem);
    if (!faulty?.edited() || faulty.control.ariaInvalid) return;
    faulty.complain(explain(problem.message, faulty.field));
    const clearing = { once: true, capture: true };
    element.addEventListener("input", () => faulty.complain(""), clearing);
  }

  /** Returns the control at fault, if there is one. */
  function blame(problem) {
    const faulty = culprit(problem);
    const words = problem && explain(problem.message, faulty?.field);
    for (const entry of entries) entry.complain(entry === faulty ? words : "");
    failure.replaceChildren(
      ...(problem && !faulty ? [h("p.notice.bad", {}, sentence(words))] : []),
    );
    failure.firstChild?.scrollIntoView({ block: "nearest" });
    return faulty?.control;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    blame(null);
    try {
      const [all, changes] = [read(shown()), read(shown().filter((entry) => entry.edited()))];
      const doubts = await Promise.all(shown().map((entry) => entry.doubt()));
      if (doubts.includes(true)) return shown()[doubts.indexOf(true)].control.focus();
      if ((await submit(all, changes)) !== false) delete element.dataset.edited;
    } catch (problem) {
      blame(problem)?.focus();
    } finally {
      element.ariaBusy = null;
    }
  }

  function oninput() {
    element.dataset.edited = "";
    arrange();
    changed?.(self);
  }

  const onkeydown = ({ key, repeat, target }) => !(key === "Enter" && repeat) || "rows" in target;
  const attributes = { class: kind, novalidate: true, onsubmit, oninput, onkeydown };
  const controls = fields.length > 0 && h("div.fields", {}, fields.map(place));
  const buttons = Boolean(go || extra) && row(go, extra);
  const element = h("form", attributes, controls, note, buttons, failure);
  const self = {
    element,
    blame,
    warn,
    explain,
    /** The values so far, without those that cannot be read yet. */
    draft: () => read(shown().filter((entry) => entry.readable())),
    /** Those of them that have been edited. */
    changes: () => read(shown().filter((entry) => entry.readable() && entry.edited())),
    /** Gives the submit button other words and a warning's colour, or with none its own again. */
    relabel(words) {
      go.textContent = words ?? action;
      go.className = `button ${words ? "danger solid" : tone}`;
    },
  };
  arrange();
  return self;
}

/** The broker speaks of fields by their names and types in JSON. Here they go by their labels. */
function reworded(text, fields, subject) {
  const labels = Object.fromEntries(fields.map(({ name, label }) => [name, `“${label}”`]));
  const path = `^(messages\\[0\\]\\.)?${subject?.name}(\\[\\d+\\])?`;
  return text
    .replace(new RegExp(`${path}: `), "")
    .replace(new RegExp(`${path} is .*?; it must`), "it must")
    .replace(new RegExp(`${path} `), `${subject?.label} `)
    .replace(/(?<![\w'.-])[a-z]+(_[a-z]+)+(?![\w'-])/g, (name) => labels[name] ?? name)
    .replace(/^expected .*, got null$/, "this is required")
    .replace(" or null", "")
    .replace(/ of length ([<>]=)/, " whose length is $1")
    .replace(/( is)? >= /, (_, is) => `${is ?? " of"} at least `)
    .replace(/( is)? <= /, (_, is) => `${is ?? " of"} at most `);
}
