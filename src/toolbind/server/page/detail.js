// The selected row of the timeline in full.

import { call, threadPath } from "./api.js";
import { OUTCOME_TAGS } from "./calls.js";
import { $, button, copyText, h, reconcile, tag } from "./dom.js";
import { changesTab, requestTab } from "./request.js";
import { entriesIn } from "./tree.js";
import { caseButton, openTrials } from "./trials.js";
import { BAD_ENDINGS, count, dollars, duration, listed, nodeLabel, revealed, spending } from "./values.js";
import { fields, group } from "./widgets.js";

const TABS = { Request: requestTab, Changes: changesTab, Reply: replyTab, Raw: rawTab };
let chosenTab = "Request";

export function showDetail(view, row) {
  const show = (key, build) => reconcile($("detail"), [[key, build]]);
  if (!row) return show("nothing", () => h("p.empty", "The exact request appears here."));
  const { entry, number, name } = row;
  if (!entry) return show([row.key, entriesIn(row)], () => groupDetail(row));
  if (entry.kind === "tool") return show(entry, () => toolDetail(entry, number));
  const firstTab = row.attempt ? "Reply" : null;
  const title = `Call ${number} · ${entry.groups?.at(-1).branch && !row.attempt ? name : agentOf(entry)}`;
  return show([view.id, entry, firstTab], () => modelDetail(view, entry, title, firstTab));
}

const agentOf = ({ groups, node }) => groups?.at(-1).name ?? nodeLabel(node);

function pane(title, beside, ...content) {
  return h("div.detail", h("div.bar", h("h2", title), beside), h("div.scroll", { tabIndex: 0 }, content));
}

function groupDetail(row) {
  const entries = entriesIn(row);
  const kinds = Object.groupBy(entries, ({ kind }) => kind);
  const facts = {
    node: row.node && nodeLabel(row.node),
    input: row.input,
    calls: listed(...Object.entries(kinds).map(([kind, some]) => count(some.length, `${kind} call`))),
    duration: duration(row.end - row.start),
    spent: spending(entries),
  };
  return pane(row.name, null, factsTable(facts));
}

const factsTable = (facts) => fields(Object.fromEntries(Object.entries(facts).filter(([, value]) => value)));

function toolDetail({ name, node, call_id: id, args, proposed, result, error, outcome, duration: seconds }, number) {
  const state = [proposed && tag("edited", "changed"), outcome in OUTCOME_TAGS && tag(OUTCOME_TAGS[outcome], outcome)];
  const text = (title, value) => value != null && group(title, h("pre", revealed(value)));
  return pane(
    [`Call ${number} · `, h("code", name || "unreadable call")],
    state,
    error && h("p.alert", error),
    outcome === "unknown" && h("p.alert", "Nobody knows how this call ended. It may have taken effect."),
    text(proposed ? "Ran with" : "Arguments", args),
    text("The model asked for", proposed),
    text(seconds === undefined ? "The model was told" : "Result", result),
    group("Details", factsTable({ node: nodeLabel(node), id, duration: seconds && duration(seconds) })),
  );
}

function modelDetail(view, entry, title, firstTab) {
  const load = async (each) => each && (await call(`${threadPath(view.id)}/requests/${each.id}`)).text();
  const before = requestBefore(entry, view.entries);
  const panel = h("div.scroll", { role: "tabpanel", tabIndex: 0 });
  const choose = (name) => show((chosenTab = name));
  const tabs = Object.keys(TABS).map((name) => h("button", { role: "tab", onclick: () => choose(name) }, name));
  let loading;
  let wanted;
  async function show(name) {
    wanted = name;
    for (const tab of tabs) tab.ariaSelected = String(tab.textContent === name);
    try {
      loading ??= Promise.all([load(entry), load(before)]);
      const [text, textBefore] = await loading;
      const numberBefore = view.entries.findIndex(({ id }) => id === before?.id) + 1;
      panel.replaceChildren(h("div", TABS[wanted]({ view, entry, text, textBefore, numberBefore })));
    } catch (error) {
      loading = null;
      panel.replaceChildren(h("p.alert", error.message));
    }
  }
  show(firstTab ?? chosenTab);
  const tablist = h("div.tabs", { role: "tablist", data: { arrows: "" } }, tabs);
  const tryAgain = button("Try it again", () => openTrials(view.id, entry, title));
  return h("div.detail", h("div.bar", h("h2", title), tablist, tryAgain), panel);
}

/** The same agent's last request. An agent that a tool or a `Send` starts begins afresh each time. */
function requestBefore(entry, entries) {
  const byId = new Map(entries.map((each) => [each.id, each]));
  const placeOf = (each) => {
    const caller = byId.get(each.parent);
    const groups = (each.groups ?? []).map(({ branch, key, name }) => (branch ? key : name));
    return JSON.stringify([caller && [placeOf(caller), caller.call_id ?? caller.id], groups, each.node]);
  };
  const place = placeOf(entry);
  return entries.findLast((each) => each.kind === "model" && each.id < entry.id && placeOf(each) === place);
}

function replyTab({ view, entry }) {
  const { error, reply, partial, calls = [], written_calls: written, repairs = [], retries = [], usage } = entry;
  const callLine = ({ name, args }) => h("pre", revealed(`${name ?? ""}(${args})`));
  const attempt = ({ status, error: why, wait }, at) =>
    h(
      "div.sent",
      h("span.label", `${at + 1}`),
      h("div.text", why),
      tag(String(status ?? "no answer"), "failed"),
      h("span.figures", `waited ${duration(wait)}`),
    );
  const facts = {
    model: listed(entry.answered_by ?? entry.name, entry.provider),
    outcome: listed(entry.outcome, entry.status && `HTTP ${entry.status}`, entry.finish_reason),
    duration: entry.duration && duration(entry.duration),
    tokens: usage && `${usage.input_tokens} in, ${usage.output_tokens} out`,
    cost: usage && (entry.cost == null ? "The price is unknown." : dollars(entry.cost)),
  };
  return [
    error && h("p.alert", error),
    entry.finish_reason in BAD_ENDINGS && h("p.alert", BAD_ENDINGS[entry.finish_reason][1]),
    retries.length > 0 && group("Attempts that failed", h("div.list", retries.map(attempt))),
    (reply || partial) && group("Text, as the model wrote it", fields(reply || partial)),
    written && group("Calls, as the model wrote them", written.map(callLine)),
    repairs.length > 0 && group("Repairs", repairs.map(fields)),
    calls.length > 0 &&
      group(
        written || repairs.length ? "Calls, as they were read" : "Calls",
        calls.map((each) => [callLine(each), each.error && h("p.alert", `Not run: ${each.error}`)]),
      ),
    group("Details", factsTable(facts)),
    caseButton(view.id, entry.id, entry, {}),
  ];
}

function rawTab({ entry, text }) {
  const raw = h("pre.raw", text);
  const copy = h("button.copy", { ariaLabel: "Copy", onclick: () => copyText(raw, copy) });
  const about = h("span.note", listed(entry.url && `POST ${entry.url}`, count(entry.size, "byte")));
  return h("section.group", h("div.actions", about, copy), raw);
}
