// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { h, uniqueId } from "../app/dom.js";
import { text } from "./fields.js";
import { form } from "./form.js";
import { button, row } from "./parts.js";

/** Shows something until it is closed, or its page is left. */
export function inform(view, title, ...content) {
  const dialog = open(view, title, content, row(button("Close", () => dialog.close())));
}

/** A form in a dialog, which closes once `submit` has succeeded. The page is then refreshed. */
export function ask(view, { title, about, submit, ...options }) {
  const cancel = button("Cancel", () => dialog.close());
  const { element } = form({
    ...options,
    extra: cancel,
    async submit(values, changes) {
      const address = location.hash;
      await submit(values, changes);
      dialog.close();
      if (location.hash === address) view.refresh();
    },
  });
  const dialog = open(view, title, about && h("p", {}, about), element);
  (element.querySelector("input, select, textarea") ?? cancel).focus();
}

/** Asks before something that cannot be undone. The gravest need the name to be `typed`. */
export function confirm(view, { typed, ...options }) {
  function read(given) {
    if (given !== typed) throw new Error("That is not its name.");
  }
  const proof = text("proof", "Type its name to confirm", { required: true, wide: true, read });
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
