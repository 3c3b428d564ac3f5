// A tool call in the conversation: what really ran, and what came of it.

import { blockElement, blocksOf } from "./blocks.js";
import { h, tag } from "./dom.js";
import { inline, parseOrKeep } from "./values.js";
import { fields } from "./widgets.js";

/** A tag for each outcome that is not the usual one. The timeline has the same. */
export const OUTCOME_TAGS = {
  failed: "failed",
  refused: "not run",
  rejected: "rejected",
  answered: "answered by you",
  unknown: "may have run",
  paused: "paused",
  cancelled: "stopped",
};

/** A result reaches the state only when the calls beside it have theirs. Until then the timeline knows more. */
export function withOutcome(call, result, view) {
  const entry = view.entries.findLast(({ call_id: id }) => id === call.id);
  const unfinished = !result && view.thread.unfinished_calls.find(({ call_id: id }) => id === call.id);
  const isEntryOwn = entry?.name === call.name && (result || isAfterLastReply(entry, view.entries));
  const edited = result?.response_metadata?.edited_args ?? (isEntryOwn && editedIn(entry, call));
  return {
    id: call.id,
    name: call.name ?? "unreadable call",
    args: edited || call.args,
    proposed: edited ? call.args : undefined,
    outcome:
      outcomeIn(result) ??
      (unfinished?.outcome || (call.error && "refused") || (isEntryOwn && entry.outcome) || "open"),
    content: result?.content ?? (unfinished?.error || call.error || (isEntryOwn && entry.result) || "None yet"),
  };
}

const isAfterLastReply = (entry, entries) =>
  entry.id > (entries.findLast(({ kind, parent }) => kind === "model" && !parent)?.id ?? 0);

function editedIn({ args, proposed }, call) {
  const isThisCall = proposed && JSON.stringify(parseOrKeep(proposed)) === JSON.stringify(call.args);
  return isThisCall && parseOrKeep(args);
}

function outcomeIn(result) {
  if (!result) return null;
  const { outcome, declined, refused } = result.response_metadata ?? {};
  if (outcome === "unknown") return "unknown";
  if (declined) return declined === "respond" ? "answered" : "rejected";
  if (refused) return "refused";
  return result.status === "error" ? "failed" : "done";
}

export function callRow({ name, args, proposed, outcome, content }) {
  const summary = h(
    "summary",
    h("span.mark", { role: "img", ariaLabel: outcome }),
    h("code", name),
    h("span.gist", inline(args).slice(0, 200)),
    proposed && tag("edited", "changed"),
    outcome in OUTCOME_TAGS && tag(OUTCOME_TAGS[outcome], outcome),
  );
  const row = (label, value) => [h("dt", label), h("dd", value)];
  const details = h(
    "dl.fields",
    row(proposed ? "ran with" : "arguments", fields(args)),
    proposed && row("the model asked for", fields(proposed)),
    row("result", h("div.text", blocksOf(content).map(blockElement))),
  );
  return h(`details.call.${outcome}`, summary, details);
}
