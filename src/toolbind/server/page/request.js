// What a model was sent, in any protocol, and what changed since its last request.

import { blockElement, blocksOf, plainText } from "./blocks.js";
import { h, sharedStart, tag } from "./dom.js";
import { compact, count, parse, pretty, revealed } from "./values.js";
import { group, latestOf } from "./widgets.js";

const CONTEXT = 60; // Words and the spaces between them
const LATEST_MESSAGES = 10;
const MANY_TOOLS = 8;

/** A flat list of `{section, label, text, sent}`, where `sent` identifies the part. */
function partsOf(body) {
  const {
    system,
    instructions,
    systemInstruction,
    tools = [],
    messages,
    input,
    contents,
    prompt,
    ...settings
  } = parse(body);
  const part = (section, label, value, text) => ({ section, label, text, sent: JSON.stringify([label, value]) });
  const message = (section, label, value) => {
    const blocks = blocksOf(value);
    return { ...part(section, label, value, plainText(blocks)), blocks };
  };
  const given = system ?? instructions ?? systemInstruction;
  const history = [messages ?? input ?? contents ?? prompt ?? []].flat();
  const opening = history.findIndex(({ role }) => role !== "system" && role !== "developer");
  const sectionAt = (at) => (at < opening || opening < 0 ? "System prompt" : "Messages");
  return [
    ...(given ? [message("System prompt", "system", given)] : []),
    ...history.map((each, at) => message(sectionAt(at), roleOf(each), each)),
    ...tools
      .flatMap((tool) => tool.functionDeclarations ?? tool.function ?? tool)
      .map((tool) => ({
        ...part("Tools", tool.name ?? tool.type ?? "tool", tool, pretty(tool)),
        gist: tool.description,
      })),
    ...Object.entries(settings).map(([name, value]) => part("Settings", name, value, compact(value))),
  ];
}

const roleOf = ({ role, type }) =>
  role ?? { function_call: "call", function_call_output: "result" }[type] ?? type ?? "input";

/** The parts of `these` that `those` lacks, counting repeats. */
function without(these, those) {
  const left = new Map();
  for (const { sent } of those) left.set(sent, (left.get(sent) ?? 0) + 1);
  return these.filter(({ sent }) => left.set(sent, (left.get(sent) ?? 0) - 1).get(sent) < 0);
}

/** The request's parts, each with its `change` since the request before, and the parts that it no longer has. */
function compare(text, textBefore) {
  const parts = partsOf(text);
  const before = textBefore ? partsOf(textBefore) : parts;
  const removed = without(before, parts);
  for (const part of without(parts, before)) {
    const isAlike = (old) => part.section !== "Messages" || 2 * sharedStart(old.text, part.text) > old.text.length;
    const at = removed.findIndex((old) => old.section === part.section && old.label === part.label && isAlike(old));
    Object.assign(part, at < 0 ? { change: "new" } : { change: "changed", was: removed.splice(at, 1)[0].text });
  }
  return { parts, removed: removed.map((part) => ({ ...part, change: "removed" })) };
}

function partRow({ section, label, text, blocks, gist, change = "" }, marked) {
  const content = marked || (blocks?.map(blockElement) ?? revealed(text));
  const mark = change && tag(change, change);
  if (section !== "Tools") return h(`div.sent.${change}`, h("span.label", label), h("div.text", content), mark);
  return h(`details.sent.${change}`, h("summary", h("code", label), h("span.gist", gist), mark), h("pre", content));
}

export function requestTab({ text, textBefore }) {
  const sections = Object.groupBy(compare(text, textBefore).parts, ({ section }) => section);
  return ["System prompt", "Tools", "Messages", "Settings"].map((name) =>
    group(name, sections[name] ? h("div.list", rowsOf(name, sections[name])) : h("p.note", "None was sent.")),
  );
}

function rowsOf(section, parts) {
  if (section === "Messages") return latestOf(parts, LATEST_MESSAGES, "message", (part) => partRow(part));
  const rows = parts.map((part) => partRow(part));
  if (section !== "Tools" || parts.length <= MANY_TOOLS) return rows;
  const changed = parts.filter(({ change }) => change).length;
  const names = h("span.gist", parts.map(({ label }) => label).join(", "));
  const summary = h(
    "summary.sent",
    h("b", count(parts.length, "tool")),
    names,
    changed && tag(`${changed} changed`, "changed"),
  );
  return h("details.folded", summary, rows);
}

export function changesTab({ text, textBefore, numberBefore }) {
  if (!textBefore) return h("p.empty", "First request. This agent has sent none before it.");
  const { parts, removed } = compare(text, textBefore);
  const changes = [...removed, ...parts.filter((part) => part.change)];
  if (!changes.length) {
    return h(
      "p.empty",
      text === textBefore ? `The same bytes as call ${numberBefore}.` : "Only the order has changed.",
    );
  }
  const rows = changes.map((part) =>
    partRow(part, part.was && part.was !== part.text && difference(part.was, part.text)),
  );
  const kept = parts.filter((part) => !part.change).length;
  return group(`Since call ${numberBefore}`, h("div.list", rows), h("p.note", `${count(kept, "part")} unchanged.`));
}

/** What lies between the start and the end that two texts share, with a little of each. */
export function difference(oldText, newText, context = CONTEXT) {
  const wordsOf = (text) => revealed(text).split(/(\s+)/);
  const old = wordsOf(oldText);
  const now = wordsOf(newText);
  const start = sharedStart(old, now);
  const end = sharedStart(old.slice(start).reverse(), now.slice(start).reverse());
  const middle = (words) => words.slice(start, words.length - end).join("");
  return [
    start > context && "… ",
    now.slice(0, start).slice(-context),
    h("del", middle(old)),
    h("ins", middle(now)),
    now.slice(now.length - end).slice(0, context),
    end > context && "…",
  ];
}
