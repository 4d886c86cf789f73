// A line for each protocol over time, with the latest figures as its legend.

import { h, patch, svg } from "../app/dom.js";
import { PROTOCOLS, compact, rate, timeOfDay } from "../app/format.js";
import { protocol } from "./parts.js";

const SIDE = 100; // of the drawing, which is stretched to fit
const SHORTEST_MS = 60_000;

/** Charts of rates and backlog. `show(samples)` draws them; pointing at one reads that moment. */
export function charts() {
  let samples = [];
  let pointed = null; // how far along the time axis, from 0 to 1
  function draw() {
    patch(
      element,
      chart("Published", "a second", samples, "published", pointed),
      chart("Delivered", "a second", samples, "delivered", pointed),
      chart("Backlog", "messages", samples, "backlog", pointed),
    );
  }
  function point({ target, clientX }) {
    const plot = target.closest("svg")?.getBoundingClientRect();
    pointed = plot ? (clientX - plot.left) / plot.width : null;
    draw();
  }
  const element = h("div.columns", { onpointermove: point, onpointerleave: point });
  function show(latest) {
    samples = latest;
    draw();
  }
  return { element, show };
}

/** `figure` is the field of a sample to draw. */
function chart(title, unit, allSamples, figure, pointed) {
  const samples = allSamples.filter((each) => each[figure] !== null);
  const names = Object.keys(PROTOCOLS);
  const end = samples.at(-1)?.time ?? Date.now();
  const span = Math.max(SHORTEST_MS, end - (samples[0]?.time ?? end));
  const along = ({ time }) => SIDE * (1 - (end - time) / span);
  const chosen = pointed !== null && samples.find((each) => along(each) >= pointed * SIDE);
  const shown = (chosen || samples.at(-1))?.[figure];
  const top = ceiling(Math.max(0, ...samples.flatMap((each) => Object.values(each[figure]))));

  function line(name) {
    const steps = samples.map((sample, at) => {
      const y = SIDE * (1 - sample[figure][name] / top);
      return `${at ? "L" : "M"}${along(sample).toFixed(2)} ${y.toFixed(2)}h0`;
    });
    return svg("path.line", { class: name, d: steps.join("") });
  }

  const total = shown ? rate(names.reduce((sum, name) => sum + shown[name], 0)) : "–";
  const when = chosen && ` at ${timeOfDay(chosen.time)}`;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" },
    svg("path.rule", { d: [0, SIDE / 2, SIDE].map((y) => `M0 ${y}H${SIDE}`).join("") }),
    names.filter((name) => samples.some((each) => each[figure][name] > 0)).map(line),
    chosen && svg("path.cursor", { d: `M${along(chosen)} 0V${SIDE}` }),
  );
  const axis = (side, labels) =>
    h(
      `div.${side}`,
      {},
      labels.map((label) => h("span", {}, label)),
    );
  const entry = (name) =>
    h("div", {}, h("dt", {}, protocol(name)), h("dd", {}, shown ? rate(shown[name]) : "–"));

  return h(
    "section.card.chart",
    { "aria-label": title },
    h("h2", {}, title),
    h("p.total", {}, h("strong", {}, total), ` ${unit}`, when),
    h(
      "div.plot",
      { "aria-hidden": "true" },
      axis("amounts", [top, top / 2, 0].map(compact)),
      drawing,
      axis("times", [end - span, end - span / 2, end].map(timeOfDay)),
    ),
    h("dl.legend", {}, names.map(entry)),
  );
}

/** A round number at or above `most`, whose half is round too. */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= most);
}
