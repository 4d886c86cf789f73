// MQTT's retained messages.

import { remember } from "../app/address.js";
import { api } from "../app/api.js";
import { h, patch } from "../app/dom.js";
import { plural } from "../app/format.js";
import { confirm } from "../components/dialog.js";
import { pattern as patternField, slipAdvice, spelling } from "../components/fields.js";
import { form } from "../components/form.js";
import { ARRIVED, SIZE, SUBJECT, bodyColumn } from "../components/messages.js";
import { button, card, code, heading, placeholder } from "../components/parts.js";
import { actions, pager, table } from "../components/table.js";

const PAGE = 50;

export function retainedPage(view) {
  const region = h("div.stack");
  let { pattern } = view.query;
  let starts = [""]; // of this page and those before it

  function turn(pages) {
    starts = pages;
    return again();
  }

  const filter = form({
    kind: "inline",
    fields: [patternField("pattern", "Pattern", { placeholder: "devices/*/status" })],
    values: { pattern },
    action: "Filter",
    async submit(values) {
      await api.get("retained", { ...values, limit: 1 }); // so that a refusal is shown on the form
      ({ pattern } = values);
      remember(values);
      await turn([""]);
    },
  });

  const clear = ({ subject }) =>
    confirm(view, {
      title: "Clear this retained message?",
      about: ["New subscribers to ", code(subject), " will no longer get it."],
      action: "Clear message",
      submit: () => api.delete("retained", { subject }),
    });

  function show({ messages, next, clearable, slip }) {
    const pages = starts;
    if (!messages.length && !next && pages.length === 1) {
      const title = pattern ? "No retained messages match" : "No retained messages";
      return patch(
        region,
        placeholder(
          title,
          slip
            ? slipAdvice(slip)
            : "Publish with MQTT's retain flag, or tick Retain on the Send page.",
        ),
      );
    }
    const remove = actions(
      (each) =>
        clearable.includes(each.subject) &&
        button("Clear", () => clear(each), "small", `Clear ${each.subject}`),
    );
    patch(
      region,
      table(
        "Retained messages",
        [SUBJECT, bodyColumn(view), ARRIVED, SIZE, ...(clearable.length ? [remove] : [])],
        messages,
        (each) => each.subject,
      ),
      pager(`${plural(messages.length, "message")} on page ${pages.length}`, {
        Previous: pages.length > 1 && (() => turn(pages.slice(0, -1))),
        Next: next && (() => turn([...pages, next])),
      }),
    );
  }

  async function load(signal) {
    const page = await api.get("retained", { pattern, after: starts.at(-1), limit: PAGE }, signal);
    const [slip] = pattern && !page.messages.length ? await spelling("pattern")(pattern) : [];
    return { ...page, slip };
  }
  const again = view.poll(load, show);
  const about = "The last message of a subject, which each new MQTT subscriber gets first.";
  return [heading("Retained messages", { about }), card(null, filter.element), region];
}
