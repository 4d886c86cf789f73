// Shows what a form's change would do while it is typed, and makes a loss be confirmed.

import { h, patch } from "../app/dom.js";
import { sentence } from "../app/format.js";

const PAUSE_MS = 200;
const JUDGING_MS = 600; // a further pause, so that half a word is not called wrong
const GROWTH = 1.1; // a loss that has grown by more since it was shown is confirmed again

/**
 * `foresee(values, changes)` resolves to `{notes, loss}`. A loss has a `text`, an `amount`, and the
 * `action` that the button takes on once it has been pressed the first time.
 */
export class Review {
  element = h("div", { role: "status" });
  #foresee;
  #confirming = null;
  #timer;
  #turn = 0;

  constructor(foresee) {
    this.#foresee = foresee;
  }

  changed(form) {
    const turn = ++this.#turn;
    this.#confirming = null;
    form.relabel();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      if (!this.element.isConnected) return;
      const asking = this.#foresee(form.draft(), form.changes());
      const { problem, ...outlook } = await asking.catch((problem) => ({ problem }));
      if (turn !== this.#turn) return;
      this.#show(form, outlook);
      // Any other failure shows on submitting.
      if (problem?.status === 400) this.#timer = setTimeout(() => form.warn(problem), JUDGING_MS);
    }, PAUSE_MS);
  }

  /** Resolves to whether the change may be made, or has yet to be confirmed. */
  async allows(form, values, changes) {
    const turn = ++this.#turn;
    clearTimeout(this.#timer);
    const outlook = await this.#foresee(values, changes);
    const { loss } = outlook;
    if (!loss || (this.#confirming && loss.amount <= GROWTH * this.#confirming.amount)) return true;
    if (turn !== this.#turn) return false;
    this.#confirming = loss;
    this.#show(form, outlook);
    form.relabel(loss.action);
    this.element.scrollIntoView({ block: "nearest" });
    return false;
  }

  #show(form, { notes = [], loss }) {
    const again = this.#confirming && " Nothing is saved until you confirm.";
    patch(
      this.element,
      notes.map((text) => h("p.notice.warn", {}, sentence(form.explain(text)))),
      loss ? [h("p.notice.bad", {}, loss.text, again)] : [],
    );
  }
}
