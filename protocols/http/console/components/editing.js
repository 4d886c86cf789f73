// The buttons that make, edit and delete something, with no surprise: see also `Review`.

import { go } from "../app/address.js";
import { api, create } from "../app/api.js";
import { plural, sentence } from "../app/format.js";
import { ask, confirm } from "./dialog.js";
import { NAME } from "./fields.js";
import { button, toast } from "./parts.js";

const unchanged = (values) => values;

/**
 * Makes one more in `collection`, and goes to its `page(name)`. `adjust(changes, before, all)` has
 * the last word on what is sent. With `preview`, the broker judges the fields as they are typed.
 */
export function createButton(view, noun, collection, fields, options = {}) {
  const { page = (name) => [collection, name], name = NAME, values, adjust = unchanged } = options;
  async function submit(all, { name: given, ...changes }) {
    await create(collection, given, adjust(changes, {}, all));
    go(page(given));
  }
  async function judge(all, { name: given, ...changes }) {
    if (!given || !Object.keys(changes).length) return {};
    await api.post([collection, given, "preview"], adjust(changes, {}, all)).catch((problem) => {
      if (problem.status === 400) throw problem; // creating may be allowed where changing is not
    });
    return {};
  }
  const [title, foresee] = [`New ${noun}`, options.preview && judge];
  const open = () =>
    ask(view, { title, fields: [name, ...fields], values, action: "Create", foresee, submit });
  return button(title, open, "primary");
}

export function editButton(view, path, fields, options) {
  return button("Edit", () => openEditor(view, path, fields, options));
}

/**
 * Sends only what was edited, unless `adjust` says otherwise, and only if nobody else has changed
 * it. `fields` may be a function of what it is now, and `prepare` turns that into their values.
 * With `preview`, the broker is first asked what would be lost.
 */
export async function openEditor(view, path, fields, options = {}) {
  const { adjust = unchanged, prepare = unchanged, preview, title, saved } = options;
  const { values: before, save } = await api.edit(path);
  let notes = [];
  async function foresee(all, changes) {
    if (!Object.keys(changes).length) return {};
    const outlook = await api.post([...path, "preview"], adjust(changes, before, all));
    notes = outlook.warnings;
    return { notes, loss: lossOf(outlook) };
  }
  async function submit(all, changes) {
    const after = await save(adjust(changes, before, all));
    toast(["Saved.", ...notes.map(sentence)].join(" "));
    await saved?.(after);
  }
  ask(view, {
    title: title ?? `Edit ${before.name}`,
    fields: typeof fields === "function" ? fields(before) : fields,
    values: prepare(before),
    action: "Save",
    foresee: preview && foresee,
    submit,
  });
}

/** What a preview's answer means for a `Review`, or null if nothing would be lost. */
export function lossOf({ dropped: amount, exact, dead_lettered: kept }) {
  if (!amount && exact) return null;
  if (!amount) return { amount, text: "This may drop messages for good.", action: "Save anyway" };
  const messages = `${exact ? "" : "at least "}${plural(amount, "message")}`;
  const text = kept ? `This dead-letters ${messages}.` : `This drops ${messages} for good.`;
  return { amount, text, action: `${kept ? "Dead-letter" : "Drop"} ${plural(amount, "message")}` };
}

/** `about(latest)` says what would be lost, by what `load` gives. It then goes to `parent`. */
export function deleteButton(view, noun, path, parent, about, load) {
  async function submit() {
    await api.delete(path);
    toast(`Deleted the ${noun} ${path.at(-1)}.`);
    go(parent);
  }
  load ??= (signal) => api.get(path, {}, signal);
  const options = {
    title: `Delete ${path.at(-1)}?`,
    about,
    load,
    action: `Delete ${noun}`,
    submit,
  };
  return button("Delete", () => confirm(view, options), "danger");
}
