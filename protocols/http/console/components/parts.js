// The small things that pages are made of.

import { address } from "../app/address.js";
import { h } from "../app/dom.js";
import { PROTOCOLS, capital, sentence } from "../app/format.js";

const TOAST_MS = 6000;

export const brand = () => h("span.brand", {}, h("img", { src: "icon.svg", alt: "" }), "Triwire");
export const link = (text, path, query) => h("a", { href: address(path, query) }, text);
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const code = (text) => h("code", {}, text);
export const faint = (text) => h("span.faint", {}, text);
export const row = (...children) => h("div.row", {}, children);
export const protocol = (name) => h("span.protocol", { class: name }, PROTOCOLS[name] ?? name);

export function linkButton(text, path, query) {
  return h("a.button", { href: address(path, query) }, text);
}

/** A failure of `action` is shown as a toast. `label` tells a row's button from the others. */
export function button(text, action, kind, label) {
  async function onclick() {
    try {
      await action();
    } catch (problem) {
      toast(sentence(problem.message), "bad");
    }
  }
  return h("button.button", { type: "button", class: kind, "aria-label": label, onclick }, text);
}

export function toast(text, tone) {
  const element = h("p.toast", { class: tone }, text);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

export function heading(title, { about, parents = [], actions = [] } = {}) {
  const trail = parents.length > 0 && h("nav.trail", { "aria-label": "Parents" }, parents);
  const words = h("div", {}, trail, h("h1", { tabindex: -1 }, title), about && h("p", {}, about));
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

/** Large figures, by their labels. */
export const tiles = (figures) => h("dl.tiles", {}, definitions(figures));

/** Labelled values. Those that are null or false are left out. */
export const facts = (values) => h("dl.facts", {}, definitions(values));

/** Patterns or names. Past `most`, the rest are only counted. */
export function chips(texts, most = Infinity) {
  if (!texts.length) return faint("–");
  const more = texts.length > most && faint(`+${texts.length - most} more`);
  return h("span.chips", {}, texts.slice(0, most).map(code), more);
}

export function copyButton(text, label) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  // Browsers offer the clipboard only over HTTPS and on localhost.
  return Boolean(navigator.clipboard) && button(label, copy, "small");
}

function definitions(values) {
  return Object.entries(values)
    .filter(([, value]) => value !== null && value !== false)
    .map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)));
}
