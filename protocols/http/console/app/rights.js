// What the user may do, so that nothing is offered that can only be refused.

import { api } from "./api.js";
import { h } from "./dom.js";

/** Whether the user has a right to anything at all in the namespace. */
export const may = ({ caller }, right) =>
  caller.admin ||
  (right === "policies" ? caller.tags.includes("policymaker") : caller.may.includes(right));

/** Resolves to a function that says whether the user has a right to one name. */
export async function rightsTo(view, kind, name) {
  if (view.caller.admin) return () => true;
  // If the rights cannot be learnt, all is offered, and the broker has the last word.
  const { rights } = await api.get("rights", { kind, name }, view.signal).catch(() => ({}));
  return (right) => rights?.includes(right) ?? true;
}

/** An element that holds what `render(may)` gives, once the rights to one name are known. */
export function permitted(view, kind, name, render) {
  const region = h("div.contents");
  rightsTo(view, kind, name).then((has) => {
    if (!view.signal.aborted) region.append(...[render(has)].flat(Infinity).filter(Boolean));
  });
  return region;
}
