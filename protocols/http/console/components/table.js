// Tables, and live listings that the broker searches, sorts and pages.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { count } from "../app/format.js";
import { button, longClass, placeholder, row } from "./parts.js";

const PAGE = 50;
const TYPING_MS = 150;

/** A column. `sort` is the field that the broker sorts it by. */
export const column = (title, cell, sort) => ({ title, cell, sort });

/** A column of numbers, in which zeros recede. */
export function figure(title, field, format = count) {
  const cell = (item) => h("span", { class: !item[field] && "faint" }, format(item[field]));
  return { title, cell, sort: field, kind: "number" };
}

export const actions = (cell) => ({ title: "Actions", cell, kind: "actions" });

export function table(label, columns, items, key, order) {
  const cell = (each, item) =>
    h("td", { class: each.kind, "data-title": each.title }, wrapping(each.cell(item)));
  const cells = (item) => columns.map((each) => cell(each, item));
  const rows = items.map((item) => h("tr", { "data-key": key(item) }, cells(item)));
  const titles = h(
    "tr",
    {},
    columns.map((each) => title(each, order)),
  );
  const attributes = { "aria-label": label, class: isBroad(columns) && "broad" };
  const element = h("table", attributes, h("thead", {}, titles), h("tbody", {}, rows));
  return h("div.table.scrolling", { tabindex: 0 }, element); // so that the keyboard can scroll it
}

/** On a phone, each row of a broad table becomes a block with its own titles. */
function isBroad(columns) {
  return columns.length > 4 || columns.filter((each) => each.kind !== "number").length > 2;
}

const wrapping = (content) =>
  [content].flat().map((it) => (longClass(it) ? h("span.long", {}, it) : it));

/** Buttons to the pages before and after. A missing one is disabled, but keeps the focus. */
export function pager(text, steps) {
  function step([label, action]) {
    async function onclick({ currentTarget }) {
      const list = currentTarget.closest(".stack");
      await action();
      if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
    }
    const attributes = { "aria-disabled": !action && "true", onclick: action ? onclick : null };
    return h("button.button.small", { type: "button", ...attributes }, label);
  }
  const buttons = Object.values(steps).some(Boolean) && row(Object.entries(steps).map(step));
  return h("div.pager", {}, h("span", {}, text), buttons);
}

/** Calls `action` when typing pauses. */
export function afterTyping(view, action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => view.signal.aborted || action(), TYPING_MS);
  };
}

/**
 * The search, the order and the page are kept in the address. `noun` is plural, `empty` makes the
 * placeholder, and `complete(item, signal)` may fetch what an item lacks. `below(search, signal)`
 * resolves to what stands under the list, for the same search.
 */
export function listing(
  view,
  { noun, path, query, columns, empty, action, complete, below, key = (item) => item.name },
) {
  const { search = "", sort = "" } = view.query;
  const state = { search, sort, offset: Math.max(0, Number.parseInt(view.query.offset) || 0) };
  const results = h("div.stack");
  const box = h("input.search", {
    type: "search",
    value: search,
    placeholder: `Search ${noun}`,
    "aria-label": `Search ${noun}`,
    hidden: !search,
    oninput: afterTyping(view, () => change({ search: box.value.trim(), offset: 0 })),
  });

  function change(changes) {
    Object.assign(state, changes);
    remember({ ...state, offset: state.offset || null });
    return again();
  }

  function show({ items, total, more }) {
    const { offset } = state;
    if (offset && !items.length) {
      return change({ offset: Math.max(0, Math.ceil(total / PAGE) - 1) * PAGE });
    }
    box.hidden = !total && !more && !box.value && document.activeElement !== box;
    if (!total) return patch(results, more || (state.search ? nothingFound() : empty()));
    const order = { by: state.sort, change: (by) => change({ sort: by, offset: 0 }) };
    patch(
      results,
      table(noun, columns, items, key, order),
      pager(`${count(offset + 1)}–${count(offset + items.length)} of ${count(total)}`, {
        Previous: offset > 0 && (() => change({ offset: Math.max(0, offset - PAGE) })),
        Next: offset + PAGE < total && (() => change({ offset: offset + PAGE })),
      }),
      more,
    );
  }

  function nothingFound() {
    const clear = button("Clear the search", () => {
      box.value = "";
      box.focus();
      change({ search: "" });
    });
    return placeholder(`No ${noun} match`, `Nothing here has “${state.search}” in it.`, clear);
  }

  async function load(signal) {
    const { items, total } = await api.get(path, { ...query, ...state, limit: PAGE }, signal);
    return {
      total,
      more: await below?.(state.search, signal),
      items: complete ? await Promise.all(items.map((item) => complete(item, signal))) : items,
    };
  }

  const again = view.poll(load, show);
  return h("div.stack", {}, h("div.toolbar", {}, box, action), results);
}

function title({ title, sort, kind }, order) {
  const attributes = { scope: "col", class: kind };
  if (!order || !sort) return h("th", attributes, h("span", {}, title));
  const [first, second] = kind === "number" ? [`-${sort}`, sort] : [sort, `-${sort}`];
  const direction = { [sort]: "ascending", [`-${sort}`]: "descending" }[order.by];
  const onclick = () => order.change(order.by === first ? second : first);
  return h(
    "th",
    { ...attributes, "aria-sort": direction },
    h("button", { type: "button", onclick }, title),
  );
}
