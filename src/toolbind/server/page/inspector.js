// The graph with its active nodes, and the timeline of calls.

import { $, count, duration, followingEnd, h, reconcile } from "./dom.js";
import { showDetail } from "./request.js";

// The one place where markup is parsed: the server's own drawing, whose labels it has escaped
const asMarkup = { createHTML: (svg) => svg };
const drawing = window.trustedTypes?.createPolicy("drawing", asMarkup) ?? asMarkup;

export function showGraph(svg) {
  $("graph").replaceChildren(new DOMParser().parseFromString(drawing.createHTML(svg), "image/svg+xml").documentElement);
}

export function showInspector(view, status, select) {
  const { entries } = view;
  const selected = entries.find(({ id }) => id === view.selected) ?? entries.findLast(({ kind }) => kind === "model");
  const longest = entries.reduce((most, entry) => Math.max(most, entry.duration ?? 0), 0.001);
  const tokens = entries.reduce((sum, entry) => sum + (entry.usage?.total_tokens ?? 0), 0);
  const rows = entries.map((entry, at) => [entry, () => row(entry, at > 0 && entry.run === entry.id, select)]);
  const nothing = ["nothing", () => h("p.empty", "Model and tool calls appear here.")];
  followingEnd($("timeline"), () => reconcile($("timeline"), rows.length ? rows : [nothing]));
  entries.forEach((entry, at) => {
    $("timeline").children[at].ariaCurrent = String(entry === selected);
    $("timeline").children[at].tabIndex = entry === (selected ?? entries[0]) ? 0 : -1;
    $("timeline").children[at].style.setProperty("--share", (entry.duration ?? 0) / longest);
  });
  $("totals").textContent = entries.length ? `${count(entries.length, "call")} · ${count(tokens, "token")}` : "";
  markNodes(view.active.size ? [...view.active.values()] : view.thread?.next ?? [], status);
  showDetail(view, selected);
}

/** A subgraph is drawn as its inner nodes, which all stand for it until it is known which one is at work. */
function markNodes(names, status) {
  const innermost = names.filter((name) => !names.some((other) => other.startsWith(`${name}:`)));
  for (const node of $("graph").querySelectorAll("[data-node]")) {
    const isActive = innermost.some((name) => `${node.dataset.node}:`.startsWith(`${name}:`));
    node.dataset.status = isActive ? status : "";
  }
}

function row(entry, startsRun, select) {
  const { kind, name, node, outcome, usage, repairs = [], calls = [] } = entry;
  return h(`button.entry.${kind}.${outcome}.${startsRun ? "first" : ""}.${"parent" in entry ? "inner" : ""}`, { onclick: () => select(entry.id) },
    h("span.mark", { role: "img", ariaLabel: kind }),
    h("span.name", kind === "model" ? [node, h("span.gist", name)] : h("code", name),
      repairs.length > 0 && h("span.tag.waiting", "repaired"),
      calls.some((call) => call.error) && h("span.tag.failed", "invalid call"),
      outcome !== "done" && h(`span.tag.${outcome}`, outcome)),
    h("span.figures", { title: "Tokens in → out" }, usage && `${usage.input_tokens} → ${usage.output_tokens}`),
    h("span.meter"),
    h("span.figures", "duration" in entry && duration(entry.duration)));
}
