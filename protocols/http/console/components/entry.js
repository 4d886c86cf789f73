// One field on a form: its value, and what is wrong with it as it is typed.

import { Problem, api } from "../app/api.js";
import { h, patch, uniqueId } from "../app/dom.js";
import { sentence } from "../app/format.js";
import { slipAdvice } from "./fields.js";
import { button } from "./parts.js";

const SUGGESTIONS = 20;
const PAUSE_MS = 600; // in typing, after which the text is judged

export class Entry {
  #error = h("p.error", { id: uniqueId(), role: "alert" });
  #mends = h("div.row");
  #meant = new Set(); // the slips that the user has chosen to keep
  #initial;
  #texts;
  #timer;

  constructor(field, value, texts) {
    const control = field.control();
    const hint = field.hint && h("p.hint", { id: uniqueId() }, field.hint);
    control.id = uniqueId();
    control.required = Boolean(field.required);
    control.setAttribute("aria-describedby", [this.#error.id, hint?.id].join(" ").trim());
    control.addEventListener("input", () => this.#typed());
    for (const name of ["placeholder", "autocomplete"]) {
      if (field[name]) control.setAttribute(name, field[name]);
    }
    if (control.type === "checkbox") control.checked = Boolean(value);
    else if (value !== null && value !== undefined) control.value = field.write(value);

    const label = h("label", { for: control.id }, field.label);
    const list = field.suggest && suggestions(control, () => field.suggest(texts()));
    const classes = [field.wide && "wide", control.type === "checkbox" && "tick"].filter(Boolean);
    const parts = [label, control, list, this.#error, this.#mends, hint];
    this.element = h("div.field", { class: classes.join(" ") }, parts);
    this.field = field;
    this.#texts = texts;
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
      const value = this.text() ? read(this.text()) : null;
      if (value !== null) return withinBounds(value, this.field);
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

  /** Shows the first likely slip in what was typed, with its mend. Resolves to whether there is one. */
  async doubt() {
    const { check } = this.field;
    const [text, value] = [this.text(), this.value()];
    if (!check || !this.edited() || !value?.length) return false;
    const slips = await check(value, this.#texts()).catch(() => []); // a real failure shows on submitting
    const old = this.#initial.split("\n");
    const slip = slips.find((each) => !this.#meant.has(each.text) && !old.includes(each.text));
    if (!slip || text !== this.text()) return false;
    this.complain(slipAdvice(slip));
    const keep = () => this.#retype(text, slip.text);
    const mend = (line) => (line.trim() === slip.text ? slip.meant : line);
    const use = () => this.#retype(text.split("\n").map(mend).join("\n"));
    patch(
      this.#mends,
      button(`Use ${slip.meant}`, use, "small"),
      !slip.invalid && button("Keep as typed", keep, "small"),
    );
    return true;
  }

  complain(text) {
    clearTimeout(this.#timer);
    this.#error.textContent = text && sentence(text);
    this.#mends.replaceChildren();
    this.control.ariaInvalid = text ? "true" : null;
    if (text) this.element.closest("details")?.setAttribute("open", "");
  }

  #retype(text, meant) {
    this.#meant.add(meant);
    this.control.value = text;
    this.control.focus();
    this.control.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #typed() {
    this.complain("");
    const judge = () => this.doubt().catch((problem) => this.complain(problem.message));
    if (this.text()) this.#timer = setTimeout(() => this.element.isConnected && judge(), PAUSE_MS);
  }
}

function withinBounds(value, { least, most, spell, write }) {
  if (value < least) throw new Error(`It must be at least ${(spell ?? write)(least)}.`);
  if (value > most) throw new Error(`It must be at most ${(spell ?? write)(most)}.`);
  return value;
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
    const names = new Set(found.items.map((item) => item.name).filter(Boolean));
    const options = [...names].map((value) => h("option", { value }));
    if (search === control.value) patch(list, options);
  }
  control.setAttribute("list", list.id);
  control.addEventListener("focus", offer);
  control.addEventListener("input", offer);
  return list;
}
