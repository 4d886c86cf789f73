// A line for each protocol over time, with the latest figures as its legend.

import { h, svg } from "../app/dom.js";
import { PROTOCOLS, compact, rate, timeOfDay } from "../app/format.js";
import { protocol } from "./parts.js";

const SIDE = 100; // of the drawing, which is stretched to fit
const SHORTEST_MS = 60_000;

/** `figure` is the field of a sample to draw. */
export function chart(title, unit, allSamples, figure) {
  const samples = allSamples.filter((each) => each[figure] !== null);
  const names = Object.keys(PROTOCOLS);
  const latest = samples.at(-1)?.[figure];
  const end = samples.at(-1)?.time ?? Date.now();
  const span = Math.max(SHORTEST_MS, end - (samples[0]?.time ?? end));
  const top = ceiling(Math.max(0, ...samples.flatMap((each) => Object.values(each[figure]))));

  function line(name) {
    const steps = samples.map((sample, at) => {
      const x = SIDE * (1 - (end - sample.time) / span);
      const y = SIDE * (1 - sample[figure][name] / top);
      return `${at ? "L" : "M"}${x.toFixed(2)} ${y.toFixed(2)}h0`;
    });
    return svg("path.line", { class: name, d: steps.join("") });
  }

  const total = latest ? rate(names.reduce((sum, name) => sum + latest[name], 0)) : "–";
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" },
    svg("path.rule", { d: [0, SIDE / 2, SIDE].map((y) => `M0 ${y}H${SIDE}`).join("") }),
    names.filter((name) => samples.some((each) => each[figure][name] > 0)).map(line),
  );
  const axis = (side, labels) =>
    h(
      `div.${side}`,
      {},
      labels.map((label) => h("span", {}, label)),
    );
  const entry = (name) =>
    h("div", {}, h("dt", {}, protocol(name)), h("dd", {}, latest ? rate(latest[name]) : "–"));

  return h(
    "section.card.chart",
    { "aria-label": title },
    h("h2", {}, title),
    h("p.total", {}, h("strong", {}, total), ` ${unit}`),
    h(
      "div.plot",
      { "aria-hidden": "true" },
      axis("amounts", [top, top / 2, 0].map(compact)),
      drawing,
      axis("times", [end - span, end].map(timeOfDay)),
    ),
    h("dl.legend", {}, names.map(entry)),
  );
}

/** A round number at or above `most`, whose half is round too. */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= most);
}
