// The form in which a turn is changed before it is tried again.

import { h } from "./dom.js";
import { count, inline, isRecord } from "./values.js";
import { group, latestOf } from "./widgets.js";

const LATEST_MESSAGES = 4;
const MANY_TOOLS = 8;

/** `edits()` lists the boxes whose text has changed: each has a `label`, `was`, `now`, and `path` in the API's body. */
export function turnForm(turn, calledTools) {
  const boxes = [];
  function box(label, path, value) {
    const input = h("textarea.long", { value, ariaLabel: label, placeholder: "None", dir: "auto" });
    const was = input.value; // The browser may have changed its line ends
    input.oninput = () => input.classList.toggle("changed", input.value !== was);
    boxes.push({ label, path, was, input });
    return input;
  }

  function toolRow({ name, description = "", parameters }) {
    const described = Object.entries(parameters?.properties ?? {}).filter(([, schema]) => isRecord(schema));
    const parameter = ([key, schema]) =>
      h(
        "label.field",
        h("code", key),
        box(`${name}: ${key}`, ["tools", name, "parameters", key], schema.description ?? ""),
      );
    return h(
      "details.sent",
      { open: calledTools.includes(name) || turn.tools.length <= 3, data: { name } },
      h("summary", h("code", name), h("span.gist", description)),
      h(
        "div.boxes",
        box(`Description of ${name}`, ["tools", name, "description"], description),
        described.map(parameter),
      ),
    );
  }

  function messageRow({ role, text, calls }, at) {
    const input = (text || !calls.length) && box(`Message ${at + 1}`, ["messages", at], text);
    const lines = calls.map(({ name, args }) => h("code", `${name}(${inline(args).slice(0, 200)})`));
    return h("div.sent", h("span.label", role), h("div.boxes", input, lines));
  }

  const toolRows = turn.tools.map(toolRow);
  const hosted = turn.hosted_tools.join(", ");
  const element = h(
    "div",
    group("System prompt", box("System prompt", ["system"], turn.system)),
    group(
      "Tools",
      toolRows.length > MANY_TOOLS && toolFilter(toolRows),
      toolRows.length ? h("div.list.tools", toolRows) : h("p.note", "None was sent."),
      hosted && h("p.note", `Left out, since the provider would run it: ${hosted}.`),
    ),
    group("Messages", h("div.list", latestOf(turn.messages, LATEST_MESSAGES, "message", messageRow))),
  );
  const edits = () =>
    boxes.filter(({ input, was }) => input.value !== was).map((each) => ({ ...each, now: each.input.value }));
  return { element, edits };
}

function toolFilter(rows) {
  const oninput = ({ target }) => {
    for (const row of rows) row.hidden = !row.firstChild.textContent.toLowerCase().includes(target.value.toLowerCase());
  };
  const onkeydown = (event) => event.key === "Enter" && event.preventDefault();
  const label = `Filter ${count(rows.length, "tool")}`;
  return h("input", { type: "search", placeholder: label, ariaLabel: label, oninput, onkeydown });
}

export function bodyOf(edits) {
  const body = Object.create(null);
  for (const { path, now } of edits) {
    const parent = path.slice(0, -1).reduce((object, key) => (object[key] ??= Object.create(null)), body);
    parent[path.at(-1)] = now;
  }
  return body;
}
