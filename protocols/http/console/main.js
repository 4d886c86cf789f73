// Starts the console: finds out who is looking, then shows the page that the address names.

import { here, matchPath } from "./app/address.js";
import { api, events } from "./app/api.js";
import { h } from "./app/dom.js";
import { monitor } from "./app/monitor.js";
import { PAGES } from "./app/pages.js";
import { shell } from "./app/shell.js";
import { applyTheme } from "./app/theme.js";
import { View } from "./app/view.js";
import { button, heading, link, placeholder } from "./components/parts.js";
import { loginPage } from "./pages/login.js";

const root = document.getElementById("app");
let visit = new AbortController(); // lasts as long as one user looks at one namespace

async function start() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  try {
    const caller = await api.get("whoami", {}, signal);
    const namespace = here().query.get("namespace") ?? caller.namespace;
    enter({ ...caller, home: caller.namespace, namespace }, signal);
  } catch (problem) {
    if (signal.aborted) return;
    if (problem.status === 401) askToLogIn();
    else root.replaceChildren(unreachable(problem));
  }
}

function askToLogIn() {
  visit.abort();
  document.title = "Log in · Triwire";
  root.replaceChildren(loginPage());
  root.querySelector("input").focus();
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
    const [page, names] = findPage(here().path);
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
  events.addEventListener("refused", start, { signal });
  show();
}

function findPage(path) {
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
events.addEventListener("login", start);
start();
