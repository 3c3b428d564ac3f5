// The conversation: stored messages, then the text that is still streaming.

import { $, compact, fields, h, isRecord, reconcile, revealed } from "./dom.js";

const ROLES = { user: "human", assistant: "ai" };
const CODE = /```[^\n]*\n[^]*?(?:\n```\n?|$)|`[^`\n]+`/;
const PROSE = /\*\*[^*\n]+\*\*|(?<![^\n])#{1,6} [^\n]+|https?:\/\/[!#-'*-;=?-Z_a-z~]*[\w/]/;
const MARKS = new RegExp(`(${CODE.source}|${PROSE.source})`);

let stored = new Set();
let isStateOpen = null; // The reader's choice, which outlasts a change of the state

export function messagesOf(thread) {
  const list = Array.isArray(thread?.values) ? thread.values : thread?.values?.messages;
  return (Array.isArray(list) ? list : []).map((message) =>
    isRecord(message) ? { ...message, type: message.type ?? ROLES[message.role] ?? message.role }
      : { type: "state", content: compact(message) });
}

export function textOf({ content }) {
  if (!Array.isArray(content)) return compact(content ?? "");
  return content.map((part) => (isRecord(part) ? part.text ?? `[${compact(part.type)}]\n` : compact(part))).join("");
}

export function showMessages(view, isChat) {
  const messages = messagesOf(view.thread);
  stored = new Set(messages.map((message) => message.id));
  const values = view.thread?.values ?? {};
  const state = isRecord(values) ? values : { [Array.isArray(values) ? "messages" : "value"]: values };
  const others = Object.entries(state).filter(([key]) => key !== "messages");
  const items = turns(messages).map((turn, at) =>
    [[at, turn], () => (turn.call ? callRow(turn) : bubble(turn.message))]);
  const isNew = !(view.thread || view.isLoading || view.isWatching);
  reconcile($("messages"), isNew ? [[isChat, () => welcome(isChat)]] : items);
  reconcile($("state"), [others.length && [others, () => stateRow(others, !messages.length)]]);
}

export function showDrafts({ drafts }) {
  const open = [...drafts].filter(([id]) => !stored.has(id));
  reconcile($("drafts"), open.map(([id, { text }]) => [[id, text], () => bubble({ type: "ai", content: text })]));
}

/** Messages in order, with each result beside its call. Models reuse ids, so a result belongs to the latest call. */
function turns(messages) {
  const all = [];
  const waiting = new Map();
  for (const message of messages) {
    const asked = message.type === "tool" && waiting.get(message.tool_call_id);
    if (asked) asked.result = message;
    else if (textOf(message).trim()) all.push({ message });
    for (const call of [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])]) {
      all.push({ call });
      waiting.set(call.id, all.at(-1));
    }
  }
  return all;
}

function bubble(message) {
  if (message.type === "ai") return h("div.message.ai", { dir: "auto" }, formatted(textOf(message)));
  if (message.type === "human") return h("div.message.human", { dir: "auto" }, textOf(message));
  return h("div.message.other", h("span.label", message.role ?? message.type), textOf(message));
}

/** Code, bold, headings and bare addresses. A link always shows where it goes, and nothing is loaded. */
function formatted(text) {
  return text.split(MARKS).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("```")) return h("pre", part.replace(/^.*\n|\n```\n?$/g, ""));
    if (part.startsWith("`")) return h("code", part.slice(1, -1));
    if (part.startsWith("**")) return h("strong", formatted(part.slice(2, -2)));
    if (part.startsWith("#")) return h("strong.heading", formatted(part.replace(/^[# ]+/, "")));
    return h("a", { href: part, target: "_blank", rel: "noreferrer" }, part);
  });
}

const inline = (args) =>
  isRecord(args) ? Object.entries(args).map(([name, value]) => `${name}: ${compact(value)}`).join(", ") : args ?? "";

function outcomeOf(call, result) {
  if (result?.response_metadata?.outcome === "unknown") return "unknown";
  if (call.error || result?.status === "error") return "failed";
  return result ? "done" : "open";
}

function callRow({ call, result }) {
  const outcome = outcomeOf(call, result);
  return h(`details.call.${outcome}`,
    h("summary", h("span.mark", { role: "img", ariaLabel: outcome }), h("code", call.name ?? "unreadable call"),
      h("span.gist", revealed(inline(call.args)).slice(0, 200))),
    fields({ arguments: call.args, result: result ? textOf(result) : call.error ?? "None yet" }));
}

function stateRow(entries, open) {
  const ontoggle = (event) => (isStateOpen = event.target.open);
  return h("details.call.state", { open: isStateOpen ?? open, ontoggle },
    h("summary", h("span.gist", "State: ", entries.map(([key]) => key).join(", "))),
    fields(Object.fromEntries(entries)));
}

function welcome(isChat) {
  return h("div.empty", h("h3", "Start a thread"),
    h("p", isChat ? "Write a message below." : "This graph takes its input as JSON.",
      " Each request to the model appears in the timeline, exactly as it was sent."));
}
