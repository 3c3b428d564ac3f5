// The page's state and flow. What it shows comes from the stored thread; events only add live text and say when to
// look again. So a reload, a second tab or a lost connection all come out the same.

import { call, get, stream, threadPath, token } from "./api.js";
import { showCards } from "./cards.js";
import { messagesOf, showDrafts, showMessages, textOf } from "./chat.js";
import { $, explained, followingEnd, h, parse, reconcile, statusLabel, when } from "./dom.js";
import { showGraph, showInspector } from "./inspector.js";

const POLL_MS = 2000;
const REST_MS = 100;
const MAX_LISTED = 1000;

let graph = null;
let threads = [];
let listed = 50;
let view = null;
let frame = 0;
let isStale = false;

const isTouch = matchMedia("(pointer: coarse)");
const isChat = () => graph?.input_keys.includes("messages") ?? true;
const linkTo = (id) => `#${new URLSearchParams({ thread: id })}`;
const statusOf = ({ isWatching, thread }) => (isWatching ? "running" : thread?.status ?? "");
const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(2)), (n) => n.toString(36)).join("");

/** A token changes only the drafts, so a long thread streams as smoothly as a short one. */
function render({ onlyDrafts = false } = {}) {
  isStale ||= !onlyDrafts;
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    if (!isStale) return followingEnd($("conversation"), () => showDrafts(view));
    isStale = false;
    const status = statusOf(view);
    showThreads();
    showControls(status);
    followingEnd($("conversation"), () => {
      showMessages(view, isChat());
      showDrafts(view);
      showCards(view, status, act);
    });
    showInspector(view, status, select);
  });
}

function select(entryId) {
  view.selected = entryId;
  $("calls").scrollIntoView(); // On a phone, this brings the call's detail up from below the graph
  render();
}

function showThreads() {
  const link = ({ id, title, status, updated_at }) =>
    h("a.thread", { href: linkTo(id), onclick: () => showPane("chat") }, h("span.gist", { dir: "auto" }, title || id),
      h("span.figures", when(updated_at)), h(`span.status.${status}`, statusLabel(status)));
  const hasMore = threads.length === listed && listed < MAX_LISTED;
  const listMore = () => {
    listed = Math.min(4 * listed, MAX_LISTED);
    poll();
  };
  reconcile($("thread-list"), [
    ...threads.map((thread) => [thread, () => link(thread)]),
    !threads.length && ["none", () => h("p.empty", "No threads yet.")],
    hasMore && ["more", () => h("button.quiet", { onclick: listMore }, "Older")],
  ]);
  threads.forEach(({ id }, at) => ($("thread-list").children[at].ariaCurrent = String(id === view.id)));
}

function showControls(status) {
  const first = messagesOf(view.thread).find(({ type }) => type === "human");
  $("title").textContent = (first && textOf(first).slice(0, 100)) || (view.thread ? view.id : "New thread");
  $("title").title = view.id;
  $("status").className = `status ${status}`;
  if ($("status").textContent !== statusLabel(status)) $("status").textContent = statusLabel(status);
  $("delete").hidden = !view.thread || status === "running";
  $("send").hidden = status === "running";
  $("stop").hidden = status !== "running";
  const example = JSON.stringify(Object.fromEntries((graph?.input_keys ?? []).map((key) => [key, "…"])));
  $("text").placeholder = !isChat() ? example : status === "waiting" ? "Or decline with a message" : "Message";
  const problem = view.problem ?? (["running", "failed"].includes(status) ? null : view.failure); // A card shows that
  $("problem").textContent = problem ?? "";
  $("problem").hidden = !problem;
}

function showPane(name) {
  if (document.body.dataset.pane === name) return;
  document.body.dataset.pane = name;
  for (const list of [$("conversation"), $("timeline")]) list.scrollTop = list.scrollHeight;
  for (const button of $("panes").children) button.ariaPressed = String(button.dataset.pane === name);
}

/** Read what is new in the thread. Calls that come during a read, or the short rest after it, share the next. */
function refresh(target) {
  const read = async () => {
    target.queued = null;
    const finished = [...target.drafts].filter(([, draft]) => draft.isFinished);
    try {
      const [path, had] = [threadPath(target.id), target.thread];
      const [thread, timeline] = await Promise.all([
        get(`${path}?since=${had?.mark ?? ""}`), get(`${path}/timeline?since=${target.mark ?? ""}`)]);
      const { values, skipped } = thread;
      if (skipped) values.messages = had.values.messages.slice(0, skipped).concat(values.messages);
      const entries = target.entries.slice(0, timeline.skipped).concat(timeline.entries);
      Object.assign(target, { thread, entries, mark: timeline.mark });
      for (const [id] of finished) target.drafts.delete(id);
    } catch (error) {
      if (error.status === 404) Object.assign(target, { thread: null, entries: [], mark: "" });
      else if (error.status && error.status !== 401) target.problem = error.message;
    }
    target.isLoading = false;
    render();
  };
  if (target.queued) return target.queued;
  const done = (target.queued = target.rested.then(read));
  target.rested = done.then(() => new Promise((resolve) => setTimeout(resolve, REST_MS)));
  return done;
}

async function watch(target, opening) {
  target.isWatching = true;
  try {
    for await (const [name, data] of await opening) {
      if (name === "token") {
        const text = (target.drafts.get(data.message)?.text ?? "") + data.text;
        target.drafts.set(data.message, { text, node: data.node });
      } else if (name === "node") noteNode(target, data);
      else if (name === "custom") target.progress = data.data?.script ? data.data.name : data.data;
      else if (name === "error") target.failure = data.error.message;
      if (name === "node" || name === "progress") refresh(target);
      render({ onlyDrafts: name === "token" });
    }
  } catch {
    // The connection broke, and the run goes on without it. The next poll attaches again
  }
  for (const draft of target.drafts.values()) draft.isFinished = true;
  await refresh(target);
  Object.assign(target, { isWatching: false, progress: null, active: new Map() });
  render();
}

function noteNode(target, { node, task, active }) {
  if (active) return target.active.set(task, node);
  target.active.delete(task);
  target.progress = null;
  if (node.includes(":")) return; // A subgraph's messages reach the thread's state only when all of it has finished
  for (const draft of target.drafts.values()) draft.isFinished ||= `${draft.node}:`.startsWith(`${node}:`);
}

/** Start a run. It resolves once the server has accepted it. */
async function act(body) {
  const target = view;
  if (target.isWatching) throw new Error("A run is at work on this thread. Wait for it, or stop it.");
  Object.assign(target, { problem: null, failure: null, selected: null, isWatching: true });
  render();
  const opening = stream(`${threadPath(target.id)}/runs`, { method: "POST", body, signal: target.leaving.signal });
  watch(target, opening).then(poll);
  await opening;
  if (target !== view) return;
  history.replaceState(null, "", linkTo(target.id));
  $("conversation").scrollTop = $("conversation").scrollHeight;
  if (!isTouch.matches) $("text").focus();
  poll();
}

async function catchUp(target) {
  await refresh(target);
  if (target.thread?.status !== "running" || target.isWatching) return;
  watch(target, stream(`${threadPath(target.id)}/events`, { signal: target.leaving.signal }));
}

async function poll() {
  try {
    if (!graph) {
      graph = await get("graph");
      $("graph-name").textContent = graph.name;
      showGraph(graph.svg);
    }
    ({ threads } = await get(`threads?limit=${listed}`));
    $("sign-in").close();
    $("offline").hidden = true;
    const summary = JSON.stringify(threads.find(({ id }) => id === view.id));
    if (summary !== view.summary || statusOf(view) === "running") catchUp(view);
    view.summary = summary;
  } catch (error) {
    if (error.status === 401 && !$("sign-in").open) $("sign-in").showModal();
    $("offline").textContent = error.message;
    $("offline").hidden = error.status === 401;
  }
  render();
}

/** Show the thread that the address names. A token in it is kept for this tab, and taken out of the address. */
function navigate() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("token")) token.set(given.get("token"));
  const id = given.get("thread");
  history.replaceState(null, "", id ? linkTo(id) : location.pathname);
  view?.leaving.abort();
  view = { id: id || randomId(), thread: null, entries: [], drafts: new Map(), active: new Map(),
    isLoading: Boolean(id), rested: Promise.resolve(), leaving: new AbortController() };
  if (id) catchUp(view);
  poll();
}

function newThread() {
  history.pushState(null, "", location.pathname);
  navigate();
  write();
}

function write() {
  showPane("chat");
  $("text").focus();
}

/** An event handler whose failure is shown above the composer. */
const reporting = (action) => async (event) => {
  event.preventDefault();
  try {
    await action();
  } catch (error) {
    view.problem = explained(error);
    render();
  }
};

$("composer").onsubmit = reporting(async () => {
  const text = $("text").value;
  if (!text.trim() || view.isWatching) return;
  await act({ input: isChat() ? text : parse(text) });
  if ($("text").value.startsWith(text)) $("text").value = $("text").value.slice(text.length);
});
$("stop").onclick = reporting(() => call(`${threadPath(view.id)}/cancel`, { method: "POST" }));
$("delete").onclick = reporting(async () => {
  if (!confirm("Delete this thread and its timeline for good?")) return;
  await call(threadPath(view.id), { method: "DELETE" });
  newThread();
});
$("sign-in").onsubmit = reporting(async () => {
  token.set($("token").value.trim());
  await poll();
  $("token-refused").hidden = !$("sign-in").open;
});
$("new").onclick = newThread;
$("panes").onclick = ({ target }) => target.dataset.pane && showPane(target.dataset.pane);

const SHORTCUTS = {
  n: newThread,
  "/": write,
  t() {
    showPane("inspector");
    $("timeline").querySelector("[tabindex='0']")?.focus();
  },
};
const STEPS = { ArrowDown: "nextElementSibling", ArrowRight: "nextElementSibling",
  ArrowUp: "previousElementSibling", ArrowLeft: "previousElementSibling" };

document.onkeydown = (event) => {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (event.isComposing) return;
  if (target.matches("textarea, input")) {
    if (key === "Escape") target.blur();
    const breaksLine = event.shiftKey || target.matches(".code") || (isTouch.matches && target.matches("textarea"));
    if (key !== "Enter" || (breaksLine && !hasModifier)) return;
    target.form.requestSubmit();
  } else if (hasModifier) return;
  else if (key in STEPS && target.parentElement.matches("[data-arrows]")) {
    target[STEPS[key]]?.focus();
    target[STEPS[key]]?.click();
  } else if (key in SHORTCUTS) SHORTCUTS[key]();
  else return;
  event.preventDefault();
};

// When the composer or a phone's keyboard takes room, the latest lines stay in sight
let room = 0;
new ResizeObserver(([{ target }]) => {
  target.scrollTop += Math.max(0, room - target.clientHeight);
  room = target.clientHeight;
}).observe($("conversation"));

addEventListener("hashchange", navigate);
setInterval(() => document.hidden || poll(), POLL_MS);
navigate();
