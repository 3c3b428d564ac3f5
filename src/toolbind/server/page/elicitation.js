// An MCP server's question: a form to fill in, or a page to visit. The server checks the answer.

import { compact, fields, h, isRecord, revealed } from "./dom.js";

export const isElicitation = (value) => value?.type === "mcp_elicitation" && Array.isArray(value.requests);

/** What a request shows, and `content()`, which reads what has been filled in. */
export function requestForm({ message, mode, url, requested_schema: schema }) {
  if (mode === "url") return { elements: [fields(message), link(url)], content: () => null };
  const required = Array.isArray(schema.required) ? schema.required : [];
  const inputs = Object.entries(schema.properties ?? {})
    .map(([name, field]) => input(name, isRecord(field) ? field : {}, required.includes(name)));
  const content = () => Object.fromEntries(inputs.flatMap(({ entry }) => entry()));
  return { elements: [fields(message), inputs.map(({ element }) => element)], content };
}

/** The text is the address itself, and only a web address can be followed. */
function link(url) {
  if (!/^https?:\/\//i.test(url)) return fields(url);
  return h("a.text", { href: url, target: "_blank", rel: "noopener noreferrer" }, revealed(url));
}

function input(name, field, isRequired) {
  const types = arms(field).flatMap((arm) => arm.type ?? []);
  const choices = types.includes("boolean") ? [[true, "Yes"], [false, "No"]] : choicesOf(field.items ?? field);
  const { control, read } = choices.length
    ? select(choices, field.default, types.includes("array"))
    : textBox(types, field.default);
  control.required = isRequired;
  const label = `${compact(field.title ?? name)}${isRequired ? "" : " (optional)"}`;
  const about = field.description && h("span.note", revealed(compact(field.description)));
  return {
    element: h("label.field", revealed(label), about, control),
    entry: () => (control.value === "" ? [] : [[name, read()]]),
  };
}

function select(choices, preset, multiple) {
  const options = choices.map(([value, title], at) =>
    h("option", { value: at, selected: [preset].flat().includes(value) }, revealed(compact(title))));
  const control = h("select", { multiple }, !multiple && h("option", { value: "" }), options);
  const chosen = () => [...control.selectedOptions].map((option) => choices[option.value][0]);
  return { control, read: () => (multiple ? chosen() : chosen()[0]) };
}

function textBox(types, preset) {
  const value = String(preset ?? "");
  if (types.includes("integer") || types.includes("number")) {
    const control = h("input", { type: "number", step: "any", value });
    return { control, read: () => control.valueAsNumber };
  }
  const control = h("input", { type: "text", value });
  if (!types.includes("array")) return { control, read: () => control.value };
  control.placeholder = "A list with commas";
  return { control, read: () => control.value.split(",").map((item) => item.trim()) };
}

const arms = (field) => [field, field.anyOf, field.oneOf].flat().filter(isRecord);

/** Pairs of a value and its title. */
function choicesOf(field) {
  return arms(field).flatMap((arm) => {
    if ("const" in arm) return [[arm.const, arm.title ?? arm.const]];
    return Array.isArray(arm.enum) ? arm.enum.map((value) => [value, value]) : [];
  });
}
