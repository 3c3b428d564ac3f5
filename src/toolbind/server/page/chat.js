// The conversation: stored messages, text that was stopped, and text that is still streaming.

import { blocksOf, thumbnail } from "./blocks.js";
import { callRow, withOutcome } from "./calls.js";
import { $, button, h, reconcile, updateItem } from "./dom.js";
import { markdown } from "./markdown.js";
import { act } from "./session.js";
import { app, isChat, render, statusOf } from "./store.js";
import { BAD_ENDINGS, compact, isRecord, nodeLabel } from "./values.js";
import { fields, problemLine, textForm, trying } from "./widgets.js";

const ROLES = { user: "human", assistant: "ai" };

let shownIds = new Set(); // Of the replies that are no drafts any more
let isStateOpen = null; // The reader's choice, which outlasts a change of the state

export function showMessages(view) {
  const messages = messagesOf(view.thread);
  const stopped = view.entries.filter(({ partial }) => partial);
  shownIds = new Set([...messages.map(({ id }) => id), ...stopped.map(({ partial_id: id }) => id)]);
  const items = [...itemsOf(messages, stopped, view), ...draftItems(view)];
  const isNew = !(view.thread || view.isLoading || view.isWatching);
  reconcile($("messages"), isNew ? [[["welcome", isChat()], welcome]] : items);
  showState(view.thread?.values ?? {}, !messages.length);
}

export function showDrafts(view) {
  const areAllShown = draftItems(view).every((item) => updateItem($("messages"), item));
  if (!areAllShown) showMessages(view);
}

function messagesOf(thread) {
  const list = Array.isArray(thread?.values) ? thread.values : thread?.values?.messages;
  return (Array.isArray(list) ? list : []).map((message) =>
    isRecord(message)
      ? { ...message, type: message.type ?? ROLES[message.role] ?? message.role }
      : { type: "state", content: compact(message) },
  );
}

function textOf({ content }) {
  const texts = blocksOf(content).filter(({ kind }) => kind === "text");
  return texts.map(({ text }) => text).join("");
}

const callsOf = (message) => [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])];

/** In order, with each result beside its call. Models reuse ids, so a result belongs to the latest call. */
function itemsOf(messages, stopped, view) {
  const rows = [];
  const waiting = new Map();
  const unplaced = Map.groupBy(stopped, ({ after }) => after);
  messages.forEach((message, index) => {
    const asked = message.type === "tool" && waiting.get(message.tool_call_id);
    if (asked) asked.result = message;
    else rows.push({ message, index });
    for (const call of callsOf(message)) {
      rows.push({ call, key: rows.length });
      waiting.set(call.id, rows.at(-1));
    }
    if (!message.id) return;
    rows.push(...(unplaced.get(message.id) ?? []).map((entry) => ({ entry })));
    unplaced.delete(message.id);
  });
  // Text that follows no message here is a sub-agent's. It stays until the thread goes on
  const isCutShort = ["stopped", "failed"].includes(statusOf(view));
  const latest = [...unplaced.values()].flat().filter(({ run }) => isCutShort && run === view.entries.at(-1).run);
  rows.push(...latest.map((entry) => ({ entry })));

  const hasSeveralAgents = new Set(messages.filter(({ type }) => type === "ai").map(({ name }) => name)).size > 1;
  return rows.map((row) => {
    if (row.entry) return stoppedItem(row.entry);
    if (row.message) return messageItem(row.message, row.index, view, hasSeveralAgents);
    const call = withOutcome(row.call, row.result, view);
    return [["call", row.key, call.id], () => callRow(call), call];
  });
}

function messageItem(message, index, view, hasSeveralAgents) {
  if (message.type === "ai") {
    const shown = { text: textOf(message), note: endingOf(message), author: hasSeveralAgents && message.name };
    return (shown.text.trim() || shown.note) && replyItem(message.id ?? index, shown);
  }
  if (message.type !== "human") {
    return [
      [index, message],
      () => h("div.message.other", h("span.label", message.role ?? message.type), textOf(message)),
    ];
  }
  const name = message.id ?? index; // A summary moves the messages, so an id is surer
  if (view.editing === name) return [["editing", view.id, name], () => editor(message, name, view)];
  return [[index, message, isChat()], () => question(message, name)];
}

// Replies. One element serves a reply from its first token on, so that a selection in it holds

const replyItem = (id, shown) => [["reply", id], () => reply(shown), shown];

function reply({ text, note, author }) {
  return h(
    "div.message.ai",
    { dir: "auto", data: author ? { author } : {} },
    markdown(text),
    note && h("p.ending", note),
  );
}

function draftItems({ drafts }) {
  const open = [...drafts].filter(([id]) => !shownIds.has(id));
  const authorOf = (node) => (open.length > 1 || node.includes(":")) && nodeLabel(node);
  return open.map(([id, { text, node }]) => replyItem(id, { text, author: authorOf(node) }));
}

function stoppedItem({ id, partial, partial_id: messageId, outcome }) {
  const what = outcome === "failed" ? "This reply broke off." : "Stopped.";
  return replyItem(messageId ?? ["stopped", id], { text: partial, note: `${what} The model will not see this text.` });
}

function endingOf(message) {
  const { finish_reason: reason, stopped } = message.response_metadata ?? {};
  const refusal = message.additional_kwargs?.refusal;
  if (refusal) return `The model refused: ${compact(refusal)}`;
  if (reason in BAD_ENDINGS) return BAD_ENDINGS[reason][1];
  if (stopped) return `The run ended early, because ${compact(stopped)}.`;
  return !textOf(message).trim() && !callsOf(message).length && "The reply was empty.";
}

// The user's messages

function question(message, name) {
  const media = blocksOf(message.content).filter(({ kind }) => kind === "media");
  const edit = () => {
    app.view.editing = name;
    render();
  };
  const control = isChat() && h("button.quiet.edit", { ariaLabel: "Edit this message", onclick: edit }, "Edit");
  return h("div.question", control, h("div.message.human", { dir: "auto" }, media.map(thumbnail), textOf(message)));
}

function editor(message, name, view) {
  const problem = problemLine();
  const close = () => {
    view.editing = null;
    render();
  };
  const submit = trying(problem, async (text) => {
    await act({ edit: { message: name, text } });
    close();
  });
  const form = textForm({
    label: "New text",
    value: textOf(message),
    verb: "Go on from here",
    submit,
    extra: button("Cancel", close),
  });
  queueMicrotask(() => form.elements[0].focus());
  return h(
    "div.editor",
    form,
    h(
      "p.note",
      "The messages after it leave the conversation. What tools have done since is not undone, and may be done again.",
    ),
    problem,
  );
}

// What is not a message

function showState(values, isAlone) {
  const state = isRecord(values) ? values : { [Array.isArray(values) ? "messages" : "value"]: values };
  const others = Object.entries(state).filter(([key]) => key !== "messages");
  const ontoggle = (event) => (isStateOpen = event.target.open);
  const row = () =>
    h(
      "details.call.state",
      { open: isStateOpen ?? isAlone, ontoggle },
      h("summary", h("span.gist", "State: ", others.map(([key]) => key).join(", "))),
      fields(Object.fromEntries(others)),
    );
  reconcile($("state"), [others.length && [others, row]]);
}

function welcome() {
  return h(
    "div.empty",
    h("h3", "Start a thread"),
    h(
      "p",
      isChat() ? "Write a message below." : "This graph takes its input as JSON.",
      " Each request to the model appears in the timeline, exactly as it was sent.",
    ),
  );
}
