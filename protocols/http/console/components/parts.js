// The small things that pages are made of.

import { address } from "../app/address.js";
import { h } from "../app/dom.js";
import { PROTOCOLS, capital, sentence, visibly } from "../app/format.js";

const TOAST_MS = 6000;
const LONG = 22; // characters
const busy = new WeakSet(); // the buttons whose action is under way

const named = (text) => (typeof text === "string" ? visibly(text) : text);

/** Marks text that may wrap in a table. Short names keep their columns from being squeezed. */
export const longClass = (text) => typeof text === "string" && text.length > LONG && "long";

/** The second click of a double click, which nobody means as a second action. */
export const isRepeat = (click) => click.detail > 1;

export const brand = () => h("span.brand", {}, h("img", { src: "icon.svg", alt: "" }), "Triwire");
export const link = (text, path, query) =>
  h("a", { href: address(path, query), class: longClass(text) }, named(text));
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const code = (text) => h("code", { class: longClass(text) }, text);
export const faint = (text) => h("span.faint", {}, text);
export const row = (...children) => h("div.row", {}, children);
export const protocol = (name) => h("span.protocol", { class: name }, PROTOCOLS[name] ?? name);

export function linkButton(text, path, query) {
  return h("a.button", { href: address(path, query) }, text);
}

/** A failure of `action` is shown as a toast. `label` tells a row's button from the others. */
export function button(text, action, kind, label) {
  async function onclick(click) {
    const element = click.currentTarget;
    if (isRepeat(click) || busy.has(element)) return;
    busy.add(element);
    try {
      await action();
    } catch (problem) {
      toast(sentence(problem.message), "bad");
    } finally {
      busy.delete(element);
    }
  }
  return h("button.button", { type: "button", class: kind, "aria-label": label, onclick }, text);
}

export function toast(text, tone) {
  const element = h("p.toast", { class: tone }, text);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS + 40 * text.length);
}

export function heading(title, { about, parents = [], actions = [] } = {}) {
  const trail = parents.length > 0 && h("nav.trail", { "aria-label": "Parents" }, parents);
  const top = h("h1", { tabindex: -1 }, named(title));
  const words = h("div", {}, trail, top, about && h("p", {}, about));
  return h("div.heading", {}, words, row(actions));
}

/** Links to the parts of the page at `path`, followed by the part that the address names. */
export function tabs(view, path, parts) {
  const names = Object.keys(parts);
  const current = names.includes(view.names.tab) ? view.names.tab : names[0];
  const tab = (name) =>
    h(
      "a",
      { href: address([...path, name]), "aria-current": name === current && "page" },
      capital(name),
    );
  return [h("nav.tabs", { "aria-label": "Parts" }, names.map(tab)), parts[current]()];
}

export function card(title, ...children) {
  return h("section.card", {}, title && h("h2", {}, title), children);
}

/** What stands where there is nothing yet, and says what to do. */
export function placeholder(title, advice, action) {
  return h("div.placeholder", {}, h("h2", {}, title), h("p", {}, advice), action);
}

/** The broker's warnings, such as of a pattern that matches other than was meant. */
export const warnings = (texts) => texts.map((text) => h("p.notice.warn", {}, sentence(text)));

/** Stands for a part of a page that needs a right which the user lacks. */
export const closed = (what) => placeholder(`You may not ${what}`, "An admin can allow it.");

/** Stands for an empty list, which to a user who is no admin does not mean that there are none. */
export function noneSeen({ caller }, noun, title, advice) {
  if (caller.admin) return placeholder(title, advice);
  return placeholder(`No ${noun} to show`, "Only those that you may see are listed.");
}

/** Large figures, by their labels. */
export const tiles = (figures) => h("dl.tiles", {}, definitions(figures));

/** Labelled values. Those that are null or false are left out. */
export const facts = (values) => h("dl.facts", {}, definitions(values));

/** Patterns or names. Past `most`, the rest are only counted. */
export function chips(texts, most = Infinity) {
  if (!texts.length) return faint("–");
  const more = texts.length > most && faint(`+${texts.length - most} more`);
  return h("span.chips", {}, texts.slice(0, most).map(visibly).map(code), more);
}

/** `text` may be a function, if it is dear to make. */
export function copyButton(text, label) {
  const copy = () =>
    navigator.clipboard.writeText(text.call?.() ?? text).then(() => toast("Copied."));
  // Browsers offer the clipboard only over HTTPS and on localhost.
  return Boolean(navigator.clipboard) && button(label, copy, "small");
}

function definitions(values) {
  return Object.entries(values)
    .filter(([, value]) => value !== null && value !== false)
    .map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)));
}
