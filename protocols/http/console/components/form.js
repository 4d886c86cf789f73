// Forms, which show each error beside the field that it names.

import { Problem, api } from "../app/api.js";
import { h, patch, uniqueId } from "../app/dom.js";
import { sentence } from "../app/format.js";
import { row } from "./parts.js";

const SUGGESTIONS = 20;

/**
 * `submit(values, changes)` gets the values of the fields on show, and those of them that differ
 * from `values` as first given. `changed(form)` is called after each edit.
 */
export function form({
  fields,
  values = {},
  action,
  tone = "primary",
  submit,
  changed,
  extra,
  kind,
}) {
  const entries = [];
  const failure = h("div", { role: "alert" });
  const go = action && h("button.button", { type: "submit", class: tone }, action);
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

  /** Returns the control at fault, if there is one. */
  function blame(problem) {
    const names = problem?.field?.split(/[.[\]]/) ?? [];
    const faulty = shown().find((entry) => names.includes(entry.field.name));
    for (const entry of entries) entry.complain(entry === faulty ? problem.message : "");
    patch(failure, problem && !faulty ? h("p.notice.bad", {}, sentence(problem.message)) : null);
    return faulty?.control;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    blame(null);
    try {
      await submit(read(shown()), read(shown().filter((entry) => entry.edited())));
    } catch (problem) {
      blame(problem)?.focus();
    } finally {
      element.ariaBusy = null;
    }
  }

  function oninput() {
    arrange();
    changed?.(self);
  }

  const attributes = { class: kind, novalidate: true, onsubmit, oninput };
  const controls = fields.length > 0 && h("div.fields", {}, fields.map(place));
  const element = h("form", attributes, controls, Boolean(go || extra) && row(go, extra), failure);
  const self = {
    element,
    blame,
    /** The values so far, without those that cannot be read yet. */
    draft: () => read(shown().filter((entry) => entry.readable())),
  };
  arrange();
  return self;
}

/** One field on a form. */
class Entry {
  #error = h("p.error", { id: uniqueId(), role: "alert" });
  #initial;

  constructor(field, value, texts) {
    const control = field.control();
    const hint = field.hint && h("p.hint", { id: uniqueId() }, field.hint);
    control.id = uniqueId();
    control.required = Boolean(field.required);
    control.setAttribute("aria-describedby", [this.#error.id, hint?.id].join(" ").trim());
    control.addEventListener("input", () => this.complain(""));
    for (const name of ["placeholder", "autocomplete"]) {
      if (field[name]) control.setAttribute(name, field[name]);
    }
    if (control.type === "checkbox") control.checked = Boolean(value);
    else if (value !== null && value !== undefined) control.value = field.write(value);

    const label = h("label", { for: control.id }, field.label);
    const list = field.suggest && suggestions(control, () => field.suggest(texts()));
    const classes = [field.wide && "wide", control.type === "checkbox" && "tick"].filter(Boolean);
    this.element = h(
      "div.field",
      { class: classes.join(" ") },
      label,
      control,
      list,
      this.#error,
      hint,
    );
    this.field = field;
    this.control = control;
    this.#initial = this.text();
  }

  text() {
    const { type, checked, value } = this.control;
    return type === "checkbox" && !checked ? "" : value;
  }

  edited() {
    return this.text() !== this.#initial;
  }

  value() {
    const { name, required, blank, read } = this.field;
    try {
      if (this.text()) return read(this.text());
    } catch (error) {
      throw new Problem({ detail: error.message, field: name });
    }
    if (required) throw new Problem({ detail: "This is required.", field: name });
    return blank;
  }

  readable() {
    try {
      this.value();
      return true;
    } catch {
      return false;
    }
  }

  complain(text) {
    this.#error.textContent = text && sentence(reworded(text, this.field));
    this.control.ariaInvalid = text ? "true" : null;
    if (text) this.element.closest("details")?.setAttribute("open", "");
  }
}

/** The broker speaks of a field by its name and type in JSON. Here it goes by its label. */
function reworded(text, { name, label }) {
  const path = `^(messages\\[0\\]\\.)?${name}(\\[\\d+\\])?`;
  return text
    .replace(new RegExp(`${path}: `), "")
    .replace(new RegExp(`${path} `), `${label} `)
    .replace(/`(int|float)` >=/, "at least")
    .replace(/`(int|float)` <=/, "at most")
    .replace(/`int( \| null)?`, got `float`/, "a whole number");
}

/** Offers the names in the listing at `path()` that hold what has been typed. */
function suggestions(control, path) {
  const list = h("datalist", { id: uniqueId() });
  async function offer() {
    const search = control.value;
    // Typing works without them, and a real failure shows on submitting.
    const found = await api
      .get(path(), { search, limit: SUGGESTIONS })
      .catch(() => ({ items: [] }));
    const names = new Set(found.items.map((item) => item.name));
    if (search === control.value)
      patch(
        list,
        [...names].map((value) => h("option", { value })),
      );
  }
  control.setAttribute("list", list.id);
  control.addEventListener("focus", offer);
  control.addEventListener("input", offer);
  return list;
}
