// Starts the console: finds out who is looking, then shows the page that the address names.

import { here, matchPath, remember } from "./app/address.js";
import { api, events, suspend, useNamespace } from "./app/api.js";
import { h } from "./app/dom.js";
import { monitor } from "./app/monitor.js";
import { MENU, PAGES, isOffered } from "./app/pages.js";
import { shell } from "./app/shell.js";
import { applyTheme } from "./app/theme.js";
import { View } from "./app/view.js";
import { button, closed, heading, link, placeholder } from "./components/parts.js";
import { loginDialog, loginPage } from "./pages/login.js";

const root = document.getElementById("app");
let visit = new AbortController(); // lasts as long as one user looks at one namespace
let lastUser = null;
let interruption = null; // a login dialog over a form that is worth keeping

async function start() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  interruption?.end();
  try {
    enter(await identify(signal), signal);
  } catch (problem) {
    if (signal.aborted) return;
    if (problem.status === 401) askToLogIn();
    else root.replaceChildren(unreachable(problem));
  }
}

/** Finds out who is looking, at which namespace, and what they may do there. */
async function identify(signal) {
  useNamespace(null);
  const atHome = await api.get("whoami", {}, signal);
  if (lastUser !== null && lastUser !== atHome.user) remember({ namespace: null });
  lastUser = atHome.user;
  const home = atHome.namespace || (atHome.namespaces[0] ?? "/");
  const namespace = here().query.get("namespace") ?? home;
  useNamespace(namespace);
  const caller = namespace === atHome.namespace ? atHome : await api.get("whoami", {}, signal);
  return { ...caller, home, namespace };
}

function askToLogIn(why) {
  visit.abort();
  document.title = "Log in · Triwire";
  root.replaceChildren(loginPage(why));
  root.querySelector("input").focus();
}

/** A form that has been typed in stays as it is, behind a dialog, until its user is back. */
function loseLogin({ detail: why }) {
  if (interruption) return;
  if (!document.querySelector("form[data-edited]")) return askToLogIn(why);
  const resume = suspend();
  const dialog = loginDialog(why, lastUser, () => interruption && start());
  interruption = {
    end() {
      interruption = null;
      dialog.close();
      resume();
    },
  };
}

function enter(caller, signal) {
  const background = new View(caller, {}, signal);
  const traffic = monitor(background);
  const frame = shell(background, traffic, askToLogIn);
  let view = null;

  function show() {
    if ((here().query.get("namespace") ?? caller.home) !== caller.namespace) return start();
    const onTab = document.activeElement?.closest(".tabs");
    const first = view === null;
    const [page, names] = findPage(here().path, background);
    view?.end();
    view = new View(caller, names, signal);
    frame.show(view.problems, page(view, traffic));
    document.title = `${root.querySelector("h1").textContent} · Triwire`;
    if (!first) root.querySelector(onTab ? ".tabs [aria-current]" : "h1")?.focus();
  }

  const switching = document.activeElement?.closest(".drawer > .picker");
  root.replaceChildren(...frame.elements);
  if (switching) root.querySelector(".drawer > .picker select").focus();
  addEventListener("hashchange", show, { signal });
  events.addEventListener("refused", loseLogin, { signal });
  events.addEventListener("rights", start, { signal });
  show();
}

function findPage(path, view) {
  if (!isOffered(view, path[0])) {
    const titles = Object.assign({}, ...Object.values(MENU));
    return [() => [heading(titles[path[0]]), closed("use this page")], {}];
  }
  for (const [pattern, page] of Object.entries(PAGES)) {
    const names = matchPath(pattern, path);
    if (names) return [page, names];
  }
  const advice = ["Check the address, or go to the ", link("overview", []), "."];
  return [() => [heading("Not found"), placeholder("There is no such page", advice)], {}];
}

function unreachable(problem) {
  const notice = placeholder(
    "The console cannot start",
    problem.message,
    button("Try again", start),
  );
  return h("main.doorstep", {}, notice);
}

applyTheme();
events.addEventListener("login", ({ detail: user }) => {
  if (interruption && user === lastUser) interruption.end();
  else if (user !== lastUser || visit.signal.aborted) start();
});
start();
