// The list of threads, and the bar above the open one.

import { call, threadPath } from "./api.js";
import { $, button, h, reconcile } from "./dom.js";
import { showPane, write } from "./panes.js";
import { navigate, poll, reporting } from "./session.js";
import { app, linkTo, render, statusOf } from "./store.js";
import { statusLabel, when } from "./values.js";

const MAX_LISTED = 1000;

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function showThreads(view) {
  const words = folded($("search").value).split(/\s+/).filter(Boolean);
  const found = app.threads.filter(({ id, title }) =>
    words.every((word) => folded(`${title ?? ""} ${id}`).includes(word)),
  );
  const isFull = app.threads.length === app.listed;
  const nothing = words.length ? "No title has these words." : "No threads yet.";
  reconcile($("thread-list"), [
    ...found.map((thread) => [thread.id, () => link(thread, view), [thread, thread.id === view.id]]),
    !found.length && [[nothing], () => h("p.empty", nothing)],
    isFull && app.listed < MAX_LISTED && [["more"], () => button("Older", () => list(4 * app.listed), "quiet")],
    isFull && app.listed === MAX_LISTED && [["limit"], () => h("p.empty", "Only the latest 1,000 are listed.")],
  ]);
}

function link({ id, title, status, updated_at }, view) {
  const onclick = (event) => {
    if (event.isTrusted) showPane("chat"); // An arrow key only previews, and stays in the list
  };
  return h(
    "a.thread",
    { href: linkTo(id), title: title || id, ariaCurrent: String(id === view.id), onclick },
    h("span.name", { dir: "auto" }, title || id),
    h(`span.status.${status}`, statusLabel(status)),
    h("span.figures", when(updated_at)),
  );
}

function list(number) {
  app.listed = Math.min(number, MAX_LISTED);
  poll();
}

export function showBar(view) {
  const status = statusOf(view);
  const isNew = !view.thread && !view.isLoading;
  $("title").textContent = view.summary?.title || (isNew ? "New thread" : view.id);
  $("title").title = view.id;
  $("status").className = `status ${status}`;
  if ($("status").textContent !== statusLabel(status)) $("status").textContent = statusLabel(status);
  if ($("renaming").dataset.thread !== view.id) stopRenaming();
  $("rename").hidden = !view.thread || !$("renaming").hidden;
  $("delete").hidden = !view.thread || status === "running";

  const graphs = app.graph?.graphs ?? [];
  const mayChoose = graphs.length > 1 && isNew && status !== "running";
  $("graph-name").textContent = graphs.length > 1 ? app.graph.id : (app.graph?.name ?? "");
  $("graph-name").hidden = mayChoose;
  $("graph-choice").hidden = !mayChoose;
  reconcile(
    $("graph-choice"),
    graphs.map((id) => [id, () => h("option", { value: id }, id)]),
  );
  $("graph-choice").value = view.chosenGraph ?? app.graph?.id;
}

export function newThread() {
  history.pushState(null, "", location.pathname);
  navigate();
  write();
}

function stopRenaming() {
  $("renaming").hidden = true;
  $("title").hidden = false;
}

$("search").oninput = () => {
  if (app.listed < MAX_LISTED) list(MAX_LISTED);
  render();
};

$("graph-choice").onchange = () => {
  app.view.chosenGraph = $("graph-choice").value;
  poll();
};

$("rename").onclick = () => {
  $("renaming").dataset.thread = app.view.id;
  $("renaming").hidden = false;
  $("title").hidden = true;
  $("new-title").value = app.view.summary?.title ?? "";
  $("new-title").select();
  $("new-title").focus();
  render();
};

$("renaming").onsubmit = reporting(async (view) => {
  await call(threadPath(view.id), { method: "PATCH", body: { title: $("new-title").value } });
  await poll();
  $("new-title").blur();
});

$("new-title").onblur = () => {
  stopRenaming();
  render();
};

$("delete").onclick = reporting(async (view) => {
  if (!confirm("Delete this thread and its timeline for good?")) return;
  await call(threadPath(view.id), { method: "DELETE" });
  newThread();
});

$("new").onclick = newThread;
