// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { h, patch, uniqueId } from "../app/dom.js";
import { View } from "../app/view.js";
import { literal } from "./fields.js";
import { form } from "./form.js";
import { button, row } from "./parts.js";
import { Review } from "./review.js";

const COUNT_MS = 500;

/** Shows something until it is closed, or its page is left. */
export function inform(view, title, ...content) {
  const dialog = open(view, title, content, row(button("Close", () => dialog.close())));
  dialog.scrollTop = 0;
}

/**
 * A form in a dialog, which closes once `submit` has succeeded. The page is then refreshed.
 * With `load`, `about(latest)` is kept up to date. `foresee` is as for a `Review`.
 */
export function ask(view, { title, about, load, foresee, submit, ...options }) {
  const cancel = button("Cancel", () => dialog.close());
  const review = foresee && new Review(foresee);
  const asking = form({
    ...options,
    extra: cancel,
    note: review?.element,
    changed: () => review?.changed(asking),
    async submit(values, changes) {
      if (review && !(await review.allows(asking, values, changes))) return false;
      const address = location.hash;
      await submit(values, changes);
      dialog.close();
      if (location.hash === address) view.refresh();
    },
  });
  const words = load ? h("p", { role: "status" }, "Counting…") : about && h("p", {}, about);
  const dialog = open(view, title, words, asking.element);
  if (load) {
    const showing = new View(view.caller, view.names, view.signal);
    dialog.addEventListener("close", () => showing.end());
    words.after(showing.problems);
    showing.poll(load, (latest) => patch(words, about(latest)), COUNT_MS);
  }
  review?.changed(asking);
  const first = asking.element.querySelector(".field:not([hidden]) :is(input, select, textarea)");
  // Enter in a checkbox would submit, so what cannot be undone starts on Cancel.
  const hasty = first?.type === "checkbox" && options.tone?.includes("danger");
  (first && !hasty ? first : cancel).focus();
}

/** Asks before something that cannot be undone. The gravest need the name to be `typed`. */
export function confirm(view, { typed, ...options }) {
  function read(given) {
    if (given !== typed) throw new Error("That is not its name.");
    return given;
  }
  const proof = literal("proof", "Type its name to confirm", { required: true, wide: true, read });
  ask(view, { fields: typed ? [proof] : [], tone: "danger solid", ...options });
}

function open(view, title, ...content) {
  const heading = h("h2", { id: uniqueId() }, title);
  const dialog = h("dialog", { "aria-labelledby": heading.id }, heading, content);
  dialog.addEventListener("close", () => dialog.remove());
  view.signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
