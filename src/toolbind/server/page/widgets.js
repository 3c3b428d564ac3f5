// Small pieces that several panes use.

import { button, h } from "./dom.js";
import { count, explained, isRecord, pretty, revealed } from "./values.js";

/** An object as a table of names and values, and anything else as it is. */
export function fields(value) {
  const isTable = isRecord(value) && Object.keys(value).length > 0;
  if (!isTable) return h("div.text", { dir: "auto" }, revealed(pretty(value ?? null)));
  return h(
    "dl.fields",
    Object.entries(value).map(([name, item]) => [h("dt", revealed(name)), h("dd", fields(item))]),
  );
}

export const group = (title, ...children) => h("section.group", h("h3", title), children);

export const problemLine = () => h("p.alert", { role: "alert", hidden: true });

/** An action whose failure is shown in `problem`, so that what was typed stays. */
export const trying = (problem, action) => async (given) => {
  try {
    problem.hidden = true;
    await action(given);
  } catch (error) {
    problem.textContent = explained(error);
    problem.toggleAttribute("data-offline", error.status === 0);
    problem.hidden = false;
    problem.scrollIntoView({ block: "nearest" });
  }
};

/** A text box, and a button that submits it. */
export function textForm({ label, value = "", verb, submit, look = "", extra }) {
  const input = h(`textarea.${look}`, { value, ariaLabel: label, placeholder: label, dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value);
  };
  return h("form", { onsubmit }, input, h("div.actions", h("button.primary", verb), extra));
}

/** The rows of the last `kept` items, under a button that brings the earlier ones. */
export function latestOf(items, kept, noun, toRow) {
  const cut = items.length > 2 * kept ? items.length - kept : 0;
  const rows = (from, to) => items.slice(from, to).map((item, at) => toRow(item, from + at));
  const showAll = ({ target }) => {
    target.closest("[tabindex]")?.focus();
    target.replaceWith(...rows(0, cut));
  };
  return [cut && button(`Show ${count(cut, `earlier ${noun}`)}`, showAll, "sent"), rows(cut)];
}
