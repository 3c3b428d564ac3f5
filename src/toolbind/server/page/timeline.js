// The timeline: a tree of calls, with a time axis for each run.

import { OUTCOME_TAGS } from "./calls.js";
import { $, followingEnd, h, reconcile, tag } from "./dom.js";
import { app, render } from "./store.js";
import { entriesIn, isEmptyReply, rowsIn, treeOf } from "./tree.js";
import { BAD_ENDINGS, count, duration, inline, listed, parseOrKeep, spending } from "./values.js";

const MANY_CALLS = 40; // With more, the earlier runs begin folded
const MANY_BRANCHES = 3;

const list = $("timeline");
let visible = [];

/** Returns the selected row, which is the latest model call until the reader picks one. */
export function showTimeline(view) {
  const { entries } = view;
  const runs = treeOf(entries);
  const all = rowsIn(runs);
  const latest = entries.findLast(({ kind }) => kind === "model");
  const selected = all.find(({ key }) => key === view.selected) ?? all.find(({ entry }) => entry && entry === latest);
  const errors = all.filter((row) => row.number && row.kind !== "attempt" && isOwnError(row)).length;
  if (!errors) $("only-errors").checked = false;

  visible = runs.flatMap((run, at) => {
    const beginsOpen = entries.length <= MANY_CALLS || at === runs.length - 1;
    return linesOf(run, { run, depth: 0, beginsOpen }, view);
  });
  const inTabOrder = visible.find(({ row }) => row === selected) ?? visible.at(-1);
  const items = visible.map((line) => {
    const shown = describe(line, line.row === selected, line === inTabOrder);
    return [line.row.key, () => element(shown), shown];
  });
  const nothing = ["nothing", () => h("p.empty", "Model and tool calls appear here.")];
  followingEnd(list, () => reconcile(list, items.length ? items : [nothing]));
  $("totals").textContent = entries.length ? listed(count(entries.length, "call"), spending(entries)) : "";
  $("error-count").textContent = count(errors, "error");
  $("error-filter").hidden = !errors;
  return selected;
}

/** A tool whose sub-agent had an error has none itself. A model call has those of its attempts. */
const isOwnError = (row) => row.hasError && (row.kind === "model" || !row.children.some(({ hasError }) => hasError));

function linesOf(row, place, view) {
  const onlyErrors = $("only-errors").checked;
  if (onlyErrors && !row.hasError) return [];
  const isOpen = onlyErrors || (view.folds.get(row.key) ?? place.beginsOpen);
  const beginsOpen = row.kind !== "fan" || row.children.length <= MANY_BRANCHES;
  const inner = { run: place.run, depth: place.depth + 1, beginsOpen };
  const under = isOpen ? row.children.flatMap((child) => linesOf(child, inner, view)) : [];
  return [{ row, isOpen, ...place }, ...under];
}

/** All that a line shows, as plain data. */
function describe({ row, run, depth, isOpen }, isSelected, isInTabOrder) {
  const length = Math.max(run.end - run.start, 0.001);
  const share = (seconds) => Number((seconds / length).toFixed(3));
  const outcome = outcomeOf(row);
  const wasTimed = row.end > row.start || row.entry?.duration !== undefined;
  return {
    key: row.key,
    look: `${row.kind}.${outcome}`,
    depth,
    isOpen: row.children.length ? isOpen : null,
    isSelected,
    isInTabOrder,
    number: row.kind === "attempt" ? null : row.number,
    name: row.name,
    gist: gistOf(row),
    tags: tagsOf(row, isOpen),
    time: wasTimed && outcome !== "running" ? duration(row.end - row.start) : "",
    axis: {
      from: share(row.start - run.start),
      share: share(row.end - row.start),
      wait: share(row.attempt?.wait ?? 0),
    },
  };
}

function outcomeOf({ attempt, entry }) {
  if (attempt) return attempt.outcome ?? "failed";
  return entry?.outcome ?? "";
}

function gistOf(row) {
  const { kind, entry, attempt } = row;
  if (attempt) return attempt.wait === undefined ? "" : `then waited ${duration(attempt.wait)}`;
  if (kind === "run") return spending(entriesIn(row));
  if (kind === "fan") return `× ${row.children.length}`;
  if (entry?.outcome === "refused") return entry.result.replace("Error: this call was not run: ", "");
  const agent = row.agent !== row.name && row.agent;
  if (kind === "tool") return agent || inline(parseOrKeep(entry.args)).slice(0, 120);
  if (kind === "group") return listed(row.input, agent);
  return row.input || listed(entry.usage && `${entry.usage.input_tokens} → ${entry.usage.output_tokens}`, entry.name);
}

/** Pairs of a text and its tone. */
function tagsOf({ entry, attempt, hasError, children }, isOpen) {
  if (attempt) {
    const status = attempt.status ?? (attempt.error && "no answer");
    return status ? [[String(status), attempt.error ? "failed" : "done"]] : [];
  }
  const { outcome, repairs = [], calls = [], finish_reason: reason, proposed, kind } = entry ?? {};
  const label = kind === "model" && outcome === "unknown" ? "no end on record" : OUTCOME_TAGS[outcome];
  return [
    label && [label, outcome],
    proposed && ["edited", "changed"],
    repairs.length && ["repaired", "changed"],
    calls.some(({ error }) => error) && ["invalid call", "failed"],
    isEmptyReply(entry) && ["empty", "failed"],
    reason in BAD_ENDINGS && [BAD_ENDINGS[reason][0], "failed"],
    hasError && children.length && !isOpen && !label && ["error inside", "failed"],
  ].filter(Boolean);
}

function element({ key, look, depth, isOpen, isSelected, isInTabOrder, number, name, gist, tags, time, axis }) {
  const properties = {
    role: "treeitem",
    ariaLevel: depth + 1,
    ariaExpanded: isOpen === null ? null : String(isOpen),
    ariaSelected: String(isSelected),
    tabIndex: isInTabOrder ? 0 : -1,
    data: { key },
  };
  const label = h(
    "span.name",
    h("span.twist"),
    h("span.mark"),
    h(look.startsWith("tool") ? "code" : "b", name),
    tags.map((each) => tag(...each)),
    h("span.gist", gist),
  );
  const line = h(
    `div.entry.${look}`,
    properties,
    h("span.number", number),
    label,
    h("span.axis"),
    h("span.figures", time),
  );
  for (const [variable, value] of Object.entries({ depth, ...axis })) line.style.setProperty(`--${variable}`, value);
  return line;
}

const lineOf = (target) => visible.find(({ row }) => row.key === target.closest(".entry")?.dataset.key);

function fold(line, isOpen) {
  app.view.folds.set(line.row.key, isOpen);
  render();
}

list.onclick = (event) => {
  const line = lineOf(event.target);
  if (!line) return;
  const isOnTwist = event.target.matches(".twist") && line.row.children.length > 0;
  const opensGroup = event.isTrusted && !line.row.entry && !line.isOpen;
  if (isOnTwist || opensGroup) fold(line, !line.isOpen);
  if (isOnTwist) return;
  app.view.selected = line.row.key;
  $("calls").scrollIntoView(); // On a phone, this brings the call's detail up from below the graph
  render();
};

list.onkeydown = (event) => {
  const line = lineOf(event.target);
  const isOpen = { ArrowRight: true, ArrowLeft: false, Enter: !line?.isOpen, " ": !line?.isOpen }[event.key];
  if (isOpen === undefined || !line?.row.children.length || isOpen === line.isOpen) return;
  event.preventDefault();
  fold(line, isOpen);
};

$("only-errors").onchange = () => render();
