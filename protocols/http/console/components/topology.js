// A picture of the routes into and out of a queue, topic or exchange, and the same as a table.

import { address } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch, svg } from "../app/dom.js";
import { PROTOCOLS, capital, count, plural } from "../app/format.js";
import { chips, faint, link as pageLink, placeholder } from "./parts.js";
import { column, table } from "./table.js";

// The drawing's measures, in pixels.
const BOX = { width: 176, height: 52 };
const GAP = { x: 124, y: 22 };
const MARGIN = 12;
const DETOUR = 34; // how far below the boxes a route runs when it leads backwards
const NAME_CHARACTERS = 22;
const NOTE_CHARACTERS = 30;
const LABEL_CHARACTERS = 16;

const WAYS = {
  binding: "Binding",
  subscription: "Subscription",
  alternate: "If unroutable",
  dead_letter: "Dead letters",
  group: "Read by",
};

export function topology(view, kind, name) {
  const region = h("div.stack");
  view.poll(
    (signal) => api.get("topology", { kind, name }, signal),
    (found) => {
      const first = !region.childElementCount;
      patch(region, routes(found));
      if (first) centre(region.querySelector(".focus"));
    },
  );
  return region;
}

/** Scrolls a drawing that is wider than the window sideways, to the place that it is about. */
function centre(place) {
  const frame = place?.ownerSVGElement.parentElement;
  const middle = (element) => {
    const { left, right } = element.getBoundingClientRect();
    return (left + right) / 2;
  };
  frame?.scrollBy(middle(place) - middle(frame), 0);
}

function routes({ places, links }) {
  if (!links.length) {
    const advice = "Nothing is bound or subscribed to it, so only what names it gets there.";
    return placeholder("No routes", advice);
  }
  const omitted = places.reduce((sum, place) => sum + place.omitted, 0);
  const columns = [
    column("From", (link) => named(places[link.source])),
    column("To", (link) => named(places[link.target])),
    column("By", (link) => WAYS[link.kind]),
    column("Patterns or keys", (link) => chips(link.labels, 5)),
    column("Subscribed over", ({ protocols }) => protocolNames(protocols) || faint("–")),
  ];
  const picture = { tabindex: 0, role: "group", "aria-label": "Picture of the routes" };
  return [
    h("div.card.topology", picture, drawing(places, links)),
    omitted > 0 && h("p.notice", {}, `${plural(omitted, "more neighbour")} did not fit.`),
    table("Routes", columns, links, (link) => `${link.source} ${link.target} ${link.kind}`),
  ];
}

function drawing(places, links) {
  const spots = layOut(places);
  const right = Math.max(...spots.map((spot) => spot.x)) + BOX.width + MARGIN;
  const floor = Math.max(...spots.map((spot) => spot.y)) + BOX.height;
  const backwards = links.some((link) => spots[link.target].x <= spots[link.source].x);
  const arrow = svg(
    "marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  // A label stands at the end of its route where fewer routes meet.
  const meeting = (end, at) => links.filter((link) => link[end] === at).length;
  const way = (link) => {
    const early = meeting("source", link.source) < meeting("target", link.target);
    return route(link, spots[link.source], spots[link.target], floor + DETOUR, early);
  };
  return svg(
    "svg",
    {
      width: right + (backwards ? DETOUR : 0),
      height: floor + MARGIN + (backwards ? DETOUR : 0),
    },
    svg("defs", {}, arrow),
    links.map(way),
    places.map((place, at) => box(place, spots[at], at === 0)),
  );
}

/** A column for each step, centred on the tallest. */
function layOut(places) {
  const columns = Map.groupBy(places, (place) => place.step);
  const first = Math.min(...columns.keys());
  const rows = Math.max(...[...columns.values()].map((each) => each.length));
  return places.map((place) => {
    const others = columns.get(place.step);
    const row = others.indexOf(place) + (rows - others.length) / 2;
    return {
      x: 2 * MARGIN + (place.step - first) * (BOX.width + GAP.x),
      y: MARGIN + row * (BOX.height + GAP.y),
    };
  });
}

function route(link, from, to, below, early) {
  const [x1, y1] = [from.x + BOX.width, from.y + BOX.height / 2];
  const [x2, y2] = [to.x, to.y + BOX.height / 2];
  const middle = (x1 + x2) / 2;
  const more = link.labels.length > 1 ? ` +${link.labels.length - 1}` : "";
  const diverted = link.kind === "dead_letter" || link.kind === "alternate";
  const words = diverted ? WAYS[link.kind].toLowerCase() : (link.labels[0] ?? "");
  let path = `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`;
  let spot = early ? { x: x1 + 6, y: y1 - 6 } : { x: x2 - 10, y: y2 - 6, "text-anchor": "end" };
  if (x2 <= x1) {
    path = `M${x1} ${y1}h16V${below}H${x2 - 16}V${y2}H${x2}`;
    spot = { x: middle, y: below - 6, "text-anchor": "middle" };
  }
  return svg(
    "g.route",
    { class: link.kind },
    svg("title", {}, [WAYS[link.kind], ...link.labels].join("\n")),
    svg("path", { d: path, "marker-end": "url(#arrow)" }),
    svg("text", spot, shortened(words, LABEL_CHARACTERS) + (diverted ? "" : more)),
  );
}

function box(place, { x, y }, focus) {
  const parts = [
    svg("title", {}, `${kindOf(place)}: ${nameOf(place)}\n${noteOf(place)}`),
    svg("rect", { x, y, rx: place.kind === "mesh" || place.kind === "exchange" ? 22 : 8, ...BOX }),
    svg("text.name", { x: x + 14, y: y + 22 }, shortened(nameOf(place), NAME_CHARACTERS)),
    svg("text.note", { x: x + 14, y: y + 39 }, shortened(noteOf(place), NOTE_CHARACTERS)),
  ];
  const page = !focus && pageOf(place);
  const attributes = { class: focus && "focus", href: page && address(...page) };
  return svg(page ? "a.place" : "g.place", attributes, parts);
}

function named(place) {
  const page = pageOf(place);
  return [page ? pageLink(nameOf(place), ...page) : nameOf(place), h("small", {}, kindOf(place))];
}

function pageOf({ kind, name, topic }) {
  if (kind === "group") return [["groups", topic, name]];
  if (kind === "session") return [["sessions"], { search: name }];
  if (kind === "queue" || kind === "topic") return [[`${kind}s`, name, "routes"]];
  return name ? [["exchanges", name, "routes"]] : null;
}

function nameOf({ kind, name }) {
  return kind === "mesh" ? "The mesh" : name || "The default exchange";
}

function kindOf({ kind, type }) {
  if (kind === "mesh") return "From any protocol";
  if (kind === "session") return "MQTT session";
  return capital(kind === "exchange" ? `${type} exchange` : kind);
}

function noteOf(place) {
  const consumers = Object.entries(place.consumers).map(
    ([protocol, number]) => `${count(number)} ${PROTOCOLS[protocol]}`,
  );
  const backlog = place.backlog > 0 && `${count(place.backlog)} waiting`;
  return [kindOf(place), backlog, ...consumers].filter(Boolean).join(" · ");
}

const protocolNames = (names) => names.map((name) => PROTOCOLS[name] ?? name).join(", ");

function shortened(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}
