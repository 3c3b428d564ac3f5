// Keeps the page in step with the server. What it shows comes from the stored thread; events only add live text and
// say when to look again. So a reload, a second tab or a lost connection all come out the same.

import { get, stream, threadPath, token } from "./api.js";
import { $ } from "./dom.js";
import { app, linkTo, newView, render, statusOf } from "./store.js";
import { explained } from "./values.js";

const REST_MS = 100;
const SETTLE_MS = 500; // Longer than a double click

/** Show the thread that the address names. A token in it is kept for this tab, and taken out of the address. */
export function navigate() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("token")) token.set(given.get("token"));
  const id = given.get("thread");
  history.replaceState(null, "", id ? linkTo(id) : location.pathname);
  app.view?.leaving.abort();
  app.view = newView(id);
  if (id) catchUp(app.view);
  poll();
  render();
}

export async function poll() {
  const { view } = app;
  try {
    app.threads = (await get(`threads?limit=${app.listed}`)).threads;
    const summary = app.threads.find(({ id }) => id === view.id) ?? (await summaryOfOlder(view));
    if (JSON.stringify(summary) !== JSON.stringify(view.summary) || statusOf(view) === "running") catchUp(view);
    view.summary = summary;
    await loadGraph(view);
    noteOnline(view);
  } catch (error) {
    if (error.status === 401 && !$("sign-in").open) $("sign-in").showModal();
    app.offline = error.status === 401 ? null : error.message;
  }
  render();
}

async function summaryOfOlder(view) {
  if (!view.thread && !view.isLoading) return null;
  return get(`${threadPath(view.id)}/summary`).catch(() => null);
}

async function loadGraph(view) {
  const id = view.summary?.graph ?? view.chosenGraph ?? app.graph?.id;
  if (app.graph && app.graph.id === id) return;
  const graph = await get(id ? `graph?${new URLSearchParams({ id })}` : "graph");
  if (view === app.view) app.graph = graph;
}

function noteOnline(view) {
  $("sign-in").close();
  app.offline = null;
  if (view.problem?.isOffline) view.problem = null;
  for (const alert of document.querySelectorAll("[data-offline]")) alert.hidden = true;
}

export function report(view, error) {
  view.problem = { text: explained(error), isOffline: error.status === 0 };
  render();
}

/** An event handler whose failure is shown above the composer. */
export const reporting = (action) => async (event) => {
  const { view } = app;
  event.preventDefault();
  try {
    await action(view);
  } catch (error) {
    report(view, error);
  }
};

async function catchUp(view) {
  await refresh(view);
  if (view.thread?.status !== "running" || view.isWatching) return;
  watch(view, stream(`${threadPath(view.id)}/events`, { signal: view.leaving.signal }));
}

/** Read what is new in the thread. Calls that come during a read, or the short rest after it, share the next. */
function refresh(view) {
  if (view.queued) return view.queued;
  const done = view.rested.then(() => read(view));
  view.queued = done;
  view.rested = done.then(() => new Promise((resolve) => setTimeout(resolve, REST_MS)));
  return done;
}

async function read(view) {
  view.queued = null;
  const finished = [...view.drafts].filter(([, draft]) => draft.isFinished);
  const path = threadPath(view.id);
  const had = view.thread;
  try {
    const [thread, timeline] = await Promise.all([
      get(`${path}?since=${had?.mark ?? ""}`),
      get(`${path}/timeline?since=${view.mark}`),
    ]);
    const { values, skipped } = thread;
    if (skipped) values.messages = had.values.messages.slice(0, skipped).concat(values.messages);
    const entries = view.entries.slice(0, timeline.skipped).concat(timeline.entries);
    Object.assign(view, { thread, entries, mark: timeline.mark });
    for (const [id] of finished) view.drafts.delete(id);
  } catch (error) {
    if (error.status === 404) Object.assign(view, { thread: null, entries: [], mark: "" });
    else if (error.status && error.status !== 401) report(view, error);
  }
  view.isLoading = false;
  render();
}

async function watch(view, opening) {
  view.isWatching = true;
  try {
    const events = await opening;
    view.drafts.clear(); // A stream begins with its run's first token
    for await (const [name, data] of events) {
      noteEvent(view, name, data);
      if (name === "node" || name === "progress") refresh(view);
      render({ onlyDrafts: name === "token" });
    }
  } catch {
    // The connection broke, and the run goes on without it. The next poll attaches again
  }
  for (const draft of view.drafts.values()) draft.isFinished = true;
  await refresh(view);
  Object.assign(view, { isWatching: false, progress: null, active: new Map() });
  render();
}

function noteEvent(view, name, data) {
  if (name === "token") {
    const text = (view.drafts.get(data.message)?.text ?? "") + data.text;
    view.drafts.set(data.message, { text, node: data.node });
  } else if (name === "node") {
    noteNode(view, data);
  } else if (name === "custom") {
    view.progress = data.data?.script ? data.data.name : data.data;
  } else if (name === "error") {
    view.failure = data.error.message;
  }
}

function noteNode(view, { node, task, active }) {
  if (active) return view.active.set(task, node);
  view.active.delete(task);
  view.progress = null;
  // A subgraph's messages reach the thread's state only when all of it has finished, and a Send has siblings
  if (node.includes(":") || [...view.active.values()].includes(node)) return;
  for (const draft of view.drafts.values()) draft.isFinished ||= `${draft.node}:`.startsWith(`${node}:`);
}

/** Start a run. It resolves once the server has accepted it. */
export async function act(action) {
  const { view } = app;
  if (view.isWatching) throw new Error("A run is at work on this thread. Wait for it, or stop it.");
  Object.assign(view, { problem: null, failure: null, selected: null, isWatching: true });
  settle(view);
  const body = view.thread || !app.graph ? action : { ...action, graph: app.graph.id };
  const opening = stream(`${threadPath(view.id)}/runs`, { method: "POST", body, signal: view.leaving.signal });
  watch(view, opening).then(poll);
  try {
    await opening;
  } catch (error) {
    if (error.code !== "already_answered") throw error;
    return report(view, error); // Not on its card, which is about to go
  }
  if (view !== app.view) return;
  history.replaceState(null, "", linkTo(view.id));
  $("conversation").scrollTop = $("conversation").scrollHeight;
  if (!matchMedia("(pointer: coarse)").matches) $("text").focus();
  poll();
}

/** A button that has just taken another's place must not take a click that was meant for that one. */
export function settle(view) {
  view.isSettling = true;
  setTimeout(() => {
    view.isSettling = false;
    render();
  }, SETTLE_MS);
  render();
}
