// A picture of the routes into and out of a queue, topic or exchange, and the same as a table.

import { address } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch, svg } from "../app/dom.js";
import { PROTOCOLS, capital, count, plural } from "../app/format.js";
import { layOut } from "./graph.js";
import { chips, faint, link as pageLink, noneSeen } from "./parts.js";
import { column, table } from "./table.js";

// The drawing's measures, in pixels.
const BOX = { width: 168, height: 64 };
const HEIGHTS = { place: BOX.height + 16, lane: 18 };
const BEND = 64; // between two columns, for the routes to rise and fall in
const LABEL = 108; // and beside that, for their labels
const RETURN = 16; // how far below the middle a route runs when it leads backwards
const MARGIN = 16;
const SMALLEST_SCALE = 0.8; // a drawing that is still too wide scrolls
const LABEL_CHARACTERS = 15;
const NAME_CHARACTERS = 16;
const ENDING_CHARACTERS = 7;

const WAYS = {
  binding: "Binding",
  subscription: "Subscription",
  alternate: "If unroutable",
  dead_letter: "Dead letters",
  group: "Read by",
};
const DIVERSIONS = ["dead_letter", "alternate"];

export function topology(view, kind, name) {
  const region = h("div.stack");
  view.poll(
    (signal) => api.get("topology", { kind, name }, signal),
    (found) => {
      const first = !region.childElementCount;
      patch(region, routes(view, found, region.parentElement.clientWidth - MARGIN));
      if (first) centre(region.querySelector(".focus"));
    },
  );
  return region;
}

/** Scrolls a drawing that is larger than its frame to the place that it is about. */
function centre(place) {
  if (!place) return;
  const frame = place.closest(".topology");
  const [inner, outer] = [place, frame].map((element) => element.getBoundingClientRect());
  const apart = (from, to) => (inner[from] + inner[to] - outer[from] - outer[to]) / 2;
  frame.scrollBy(apart("left", "right"), apart("top", "bottom"));
}

function routes(view, { places, links }, room) {
  if (!links.length) {
    const advice = "Nothing is bound or subscribed to it, so only what names it gets there.";
    return noneSeen(view, "routes", "No routes", advice);
  }
  const columns = [
    column("From", (link) => named(places[link.source])),
    column("To", (link) => named(places[link.target])),
    column("By", (link) => WAYS[link.kind]),
    column("Patterns or keys", (link) => chips(link.labels, 5)),
    column("Subscribed over", ({ protocols }) => protocolNames(protocols) || faint("–")),
  ];
  const picture = { tabindex: 0, role: "group", "aria-label": "Picture of the routes" };
  return [
    h("div.topology.scrolling", picture, drawing(places, links, room)),
    legend(places, links),
    table("Routes", columns, links, (link) => `${link.source} ${link.target} ${link.kind}`),
  ];
}

function legend(places, links) {
  const drawn = DIVERSIONS.filter((kind) => links.some((link) => link.kind === kind));
  const rest = (place) => `Not shown: ${plural(place.omitted, "neighbour")} of ${nameOf(place)}.`;
  const parts = [
    ...drawn.map((kind) => h("span.diversion", { class: kind }, WAYS[kind])),
    ...places.filter((place) => place.omitted > 0).map((place) => h("span", {}, rest(place))),
  ];
  return parts.length > 0 && h("p.key", {}, parts);
}

function drawing(places, links, room) {
  const { spots, ways, height } = layOut(places, links, HEIGHTS);
  const labels = labelled(links, ways);
  const lefts = [MARGIN];
  for (let at = 0; at < Math.max(...spots.map((spot) => spot.column)); at++) {
    const wide = labels.some((label) => label.gap === at);
    lefts.push(lefts[at] + BOX.width + BEND + (wide ? LABEL : 0));
  }
  const [across, down] = [lefts.at(-1) + BOX.width + MARGIN, height + MARGIN];
  const scale = Math.max(SMALLEST_SCALE, Math.min(1, room / across));
  const viewBox = `0 ${-MARGIN / 2} ${across} ${down}`;
  const tip = { viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6 };
  const arrow = svg("path", { d: "M0 0L8 4L0 8z" });
  return svg(
    "svg",
    { viewBox, width: Math.floor(scale * across), height: Math.floor(scale * down) },
    svg("marker", { id: "arrow", orient: "auto-start-reverse", ...tip }, arrow),
    links.map((link, at) => route(link, ways[at], lefts, labels)),
    labels.map((label) => caption(label, lefts)),
    places.map((place, at) => box(place, lefts[spots[at].column], spots[at].y, at === 0)),
  );
}

/** A route's patterns stand at the end where fewer routes meet. Those that coincide are joined. */
function labelled(links, ways) {
  function label({ kind, labels: texts }, at) {
    const { spots, reversed } = ways[at];
    const [from, to] = [spots[0], spots.at(-1)];
    if (!texts.length || DIVERSIONS.includes(kind) || from === to) return [];
    const early = from.after.length < to.before.length;
    const y = (early ? from : to).y + (reversed ? RETURN : 0);
    return [{ texts, early, y, gap: early ? from.column : to.column - 1, way: ways[at] }];
  }
  const alike = Map.groupBy(links.flatMap(label), (it) => `${it.gap} ${it.early} ${it.y}`);
  return [...alike.values()].map((all) => ({
    ...all[0],
    texts: [...new Set(all.flatMap((each) => each.texts))],
    ways: all.map((each) => each.way),
  }));
}

function caption({ texts, early, y, gap }, lefts) {
  const more = texts.length > 1 ? ` +${texts.length - 1}` : "";
  const at = early
    ? { x: lefts[gap] + BOX.width + 6 }
    : { x: lefts[gap + 1] - 10, "text-anchor": "end" };
  const words = shortened(texts[0], LABEL_CHARACTERS - more.length) + more;
  return svg("text", { ...at, y: y - 5 }, svg("title", {}, texts.join("\n")), words);
}

function route(link, way, lefts, labels) {
  const { spots, reversed } = way;
  const label = labels.find((each) => each.ways.includes(way));
  const level = (spot) => spot.y + (reversed && spot.height === HEIGHTS.place ? RETURN : 0);
  // A route runs straight where its label stands.
  function hop(to, at) {
    const from = spots[at];
    const straight = (early) => (label?.gap === from.column && label.early === early ? LABEL : 0);
    const x1 = lefts[from.column] + BOX.width + straight(true);
    const x2 = lefts[to.column] - Math.max(straight(false), 8);
    const [middle, y1, y2] = [(x1 + x2) / 2, level(from), level(to)];
    return `H${x1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}H${lefts[to.column]}`;
  }
  const right = lefts[spots[0].column] + BOX.width;
  const d =
    link.source === link.target
      ? `M${right - 24} ${spots[0].y - BOX.height / 2}c0 -18 -30 -18 -30 0`
      : `M${right} ${level(spots[0])}${spots.slice(1).map(hop).join("")}`;
  const ending = { [reversed ? "marker-start" : "marker-end"]: "url(#arrow)" };
  const title = svg("title", {}, [WAYS[link.kind], ...link.labels].join("\n"));
  return svg("path.route", { class: link.kind, d, ...ending }, title);
}

/** A long name loses its middle, since names that begin alike differ at their ends. */
function box(place, x, y, focus) {
  const [name, page] = [nameOf(place), !focus && pageOf(place)];
  const characters = [...name];
  const ending = characters.length > NAME_CHARACTERS ? characters.splice(-ENDING_CHARACTERS) : [];
  const halves = [characters, ending].map((half) => h("span", {}, half.join("")));
  const kind = focus ? `${place.kind} focus` : place.kind;
  const content = h(
    page ? "a.place" : "div.place",
    { class: kind, title: name, href: page && address(...page) },
    h("strong", {}, halves),
    h("small", {}, kindOf(place)),
    h("small", {}, noteOf(place)),
  );
  return svg("foreignObject", { x, y: y - BOX.height / 2, ...BOX }, content);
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
  return [backlog, ...consumers].filter(Boolean).join(" · ");
}

const protocolNames = (names) => names.map((name) => PROTOCOLS[name] ?? name).join(", ");

function shortened(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}
