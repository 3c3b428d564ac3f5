// An MCP server's question: a form to fill in, or a page to visit. The server checks the answer.

import { button, h } from "./dom.js";
import { resolved } from "./schemas.js";
import { compact, isRecord, parse, revealed } from "./values.js";
import { fields, problemLine, trying } from "./widgets.js";

export const isElicitation = (value) => value?.type === "mcp_elicitation" && Array.isArray(value.requests);

export function elicitation({ server, tool_name: tool, requests }, answer) {
  const problem = problemLine();
  const forms = requests.map(requestForm);
  const respond = trying(problem, (action) => {
    const response = (form) => (action === "accept" ? { action, content: form.content() } : { action });
    return answer({ responses: Object.fromEntries(requests.map(({ key }, at) => [key, response(forms[at])])) });
  });
  const onsubmit = (event) => {
    event.preventDefault();
    respond("accept");
  };
  const refusal = (label) => button(label, () => respond(label.toLowerCase()));
  const actions = h("div.actions", h("button.primary", "Accept"), refusal("Decline"), refusal("Cancel"));
  const form = h(
    "form",
    { onsubmit },
    forms.map(({ elements }) => elements),
    actions,
  );
  return h("div.part", fields({ server, tool }), form, problem);
}

/** What a request shows, and `content()`, which reads what has been filled in. */
function requestForm({ message, mode, url, error, requested_schema: root }) {
  const heading = [error && h("p.note", revealed(error)), fields(message)];
  if (mode === "url") return { elements: [heading, link(url)], content: () => null };
  const schema = resolved(root, root);
  const required = Array.isArray(schema.required) ? schema.required : [];
  const inputs = Object.entries(schema.properties ?? {}).map(([name, field]) =>
    input(name, resolved(field, root), root, required.includes(name)),
  );
  const content = () => Object.fromEntries(inputs.flatMap(({ entry }) => entry()));
  return { elements: [heading, inputs.map(({ element }) => element)], content };
}

/** The text is the address itself, and only a web address can be followed. */
function link(url) {
  if (!/^https?:\/\//i.test(url)) return fields(url);
  return h("a.text", { href: url, target: "_blank", rel: "noopener noreferrer" }, revealed(url));
}

function input(name, field, root, isRequired) {
  const arms = armsOf(field, root);
  const types = arms.flatMap((arm) => arm.type ?? []);
  const items = arms.flatMap((arm) => armsOf(resolved(arm.items, root), root));
  const choices = types.includes("boolean")
    ? [
        [true, "Yes"],
        [false, "No"],
      ]
    : [...arms, ...items].flatMap(choicesOf);
  const preset = field.default ?? null;
  const { control, read } = controlFor(types, choices, preset);
  // A cleared field is sent as empty where it can be. If it were left out, the server would use its default
  const canBeEmpty = types.includes("array") || (types.includes("string") && !choices.length);
  const isNeeded = isRequired || preset !== null;
  control.required = isNeeded && !canBeEmpty && !types.includes("null");
  const entry = () => {
    if (control.value !== "") return [[name, read()]];
    if (!isNeeded) return [];
    return [[name, canBeEmpty ? read() : null]];
  };
  const label = `${compact(field.title ?? name)}${isRequired ? "" : " (optional)"}`;
  const about = field.description && h("span.note", revealed(compact(field.description)));
  const shown = revealed(compact(preset));
  const warning = shown !== compact(preset) && h("span.note", `The default has hidden characters: ${shown}`);
  return { element: h("label.field", revealed(label), about, warning, control), entry };
}

function controlFor(types, choices, preset) {
  if (choices.length) return select(choices, preset, types.includes("array"));
  if (types.includes("array")) return listBox(preset);
  if (types.includes("integer") || types.includes("number")) return numberBox(preset);
  return textBox(preset);
}

function select(choices, preset, multiple) {
  const presets = [preset].flat().map((value) => JSON.stringify(value));
  const options = choices.map(([value, title], at) =>
    h("option", { value: at, selected: presets.includes(JSON.stringify(value)) }, revealed(compact(title))),
  );
  const control = h("select", { multiple }, !multiple && h("option", { value: "" }), options);
  const chosen = () => [...control.selectedOptions].map((option) => choices[option.value][0]);
  return { control, read: () => (multiple ? chosen() : chosen()[0]) };
}

function numberBox(preset) {
  const control = h("input", { type: "number", step: "any", value: compact(preset ?? "") });
  const isInteger = () => /^-?[1-9]\d*$/.test(control.value); // `parse` keeps all of its digits
  return { control, read: () => (isInteger() ? parse(control.value) : control.valueAsNumber) };
}

function textBox(preset) {
  const value = compact(preset ?? "");
  const control = /[\r\n]/.test(value) ? h("textarea", { value }) : h("input", { type: "text", value });
  const untouched = control.value; // The browser may have changed its line ends
  return { control, read: () => (control.value === untouched ? value : control.value) };
}

function listBox(preset) {
  const items = [preset ?? []].flat();
  const control = h("input", { type: "text", value: items.map(compact).join(", "), placeholder: "A list with commas" });
  const untouched = control.value; // An item of the default may have a comma
  const typed = () =>
    control.value
      .split(",")
      .map((item) => item.trim())
      .filter(Boolean);
  return { control, read: () => (control.value === untouched ? items : typed()) };
}

const armsOf = (field, root) => [field, ...[field.anyOf, field.oneOf].flat().map((arm) => resolved(arm, root))];

/** Pairs of a value and its title. */
function choicesOf(arm) {
  if ("const" in arm) return [[arm.const, arm.title ?? arm.const]];
  const titles = Array.isArray(arm.enumNames) ? arm.enumNames : [];
  return Array.isArray(arm.enum) ? arm.enum.map((value, at) => [value, titles[at] ?? value]) : [];
}
