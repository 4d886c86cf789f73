// What surrounds every page: the menu, the namespace switcher, the theme and who is logged in.

import { badge, brand, button, link } from "../components/parts.js";
import { address, go, here } from "./address.js";
import { api, hasToken, logOut } from "./api.js";
import { h, patch, uniqueId } from "./dom.js";
import { plural } from "./format.js";
import { MENU, isOffered } from "./pages.js";
import { THEMES, chooseTheme, chosenTheme } from "./theme.js";

const NAMESPACES_MS = 10_000;

export function shell(background, traffic, askToLogIn) {
  const main = h("main", { tabindex: -1 });
  const menu = h("nav", { "aria-label": "Pages" });
  const toggle = button("Menu", () => unfold(toggle.ariaExpanded !== "true"), "menu-toggle");
  const unfold = (open) => toggle.setAttribute("aria-expanded", open);
  const switcher = namespaceSwitcher(background);
  let alarms = 0;

  traffic.watch(background, (overview) => {
    alarms = overview.alarms.length;
    patch(menu, menuItems(background, alarms));
  });

  const theme = picker("Theme", chooseTheme);
  patch(theme.select, options(Object.entries(THEMES), chosenTheme()));
  const foot = h("div.foot", {}, theme.element, account(background.caller, askToLogIn));
  const drawer = h("div.drawer", {}, switcher.element, menu, foot);

  return {
    elements: [
      button("Skip to the page", () => main.focus(), "skip"),
      h("header.sidebar", {}, h("a.home", { href: address([]) }, brand()), toggle, drawer),
      main,
    ],
    show(...page) {
      unfold(false);
      patch(menu, menuItems(background, alarms));
      main.replaceChildren(h("div.page.stack", {}, page));
      scrollTo(0, 0);
      // The overview has no poll of its own to fail.
      if (here().path.length === 0) main.firstChild.prepend(background.problems);
    },
  };
}

function menuItems(view, alarms) {
  const current = here().path[0] ?? "";
  const item = ([path, title]) => {
    if (!isOffered(view, path)) return null;
    const alarm = !path && alarms > 0 && badge(plural(alarms, "alarm"), "bad");
    const attributes = { href: address([path]), "aria-current": path === current && "page" };
    return h("li", {}, h("a", attributes, title, alarm));
  };
  return Object.entries(MENU).map(([section, pages]) => [
    section && h("p", { "aria-hidden": "true" }, section),
    h("ul", { "aria-label": section || null }, Object.entries(pages).map(item)),
  ]);
}

function namespaceSwitcher(background) {
  const { namespace } = background.caller;
  const switcher = picker("Namespace", (name) => go(here().path.slice(0, 1), { namespace: name }));
  const offer = (names) => {
    const choices = [...new Set([...names, namespace])].map((name) => [name, name]);
    patch(switcher.select, options(choices, namespace));
  };
  offer([]);
  const again = background.poll(
    (signal) => api.get("namespaces", {}, signal),
    ({ items }) => offer(items.map((each) => each.name)),
    NAMESPACES_MS,
  );
  addEventListener("namespaceschange", again, { signal: background.signal });
  return switcher;
}

function picker(label, choose) {
  const select = h("select", { id: uniqueId(), onchange: () => choose(select.value) });
  return { select, element: h("div.picker", {}, h("label", { for: select.id }, label), select) };
}

function options(choices, chosen) {
  return choices.map(([value, text]) =>
    h("option", { value, selected: value === chosen, "data-key": value }, text),
  );
}

/** The next to log in must not start in this user's namespace. */
function leave() {
  history.replaceState(null, "", address([], { namespace: null }));
  logOut();
}

function account(caller, askToLogIn) {
  if (caller.open) return h("p.account", {}, "No login needed", link("Add a user", ["users"]));
  const action = hasToken()
    ? button("Log out", leave, "small")
    : button("Log in", () => askToLogIn(), "small");
  return h("p.account", {}, link(caller.user, ["users", caller.user]), action);
}
