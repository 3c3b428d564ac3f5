// The message box, and the line above it that tells of problems.

import { call, threadPath } from "./api.js";
import { $ } from "./dom.js";
import { sampleOf } from "./schemas.js";
import { act, reporting } from "./session.js";
import { app, isChat, statusOf } from "./store.js";
import { parse } from "./values.js";

// Unsent text belongs to the thread that the address names, and outlasts a reload
const unsentKey = () => `unsent ${new URLSearchParams(location.hash.slice(1)).get("thread") ?? ""}`;

let shownView = null;

export function showComposer(view) {
  const status = statusOf(view);
  if (view !== shownView) $("text").value = sessionStorage.getItem(unsentKey()) ?? "";
  shownView = view;
  $("send").hidden = status === "running";
  $("stop").hidden = status !== "running";
  $("stop").disabled = view.isSettling;
  $("text").placeholder = hintFor(status);
  const isOnCard = status === "running" || status === "failed";
  const problem = view.problem?.text ?? (isOnCard ? null : view.failure);
  $("problem").textContent = problem ?? "";
  $("problem").hidden = !problem;
}

function hintFor(status) {
  if (!isChat()) return JSON.stringify(sampleOf(app.graph.input_schema));
  return status === "waiting" ? "Or decline with a message" : "Message";
}

$("text").oninput = () => {
  shownView = app.view;
  sessionStorage.setItem(unsentKey(), $("text").value);
};

$("composer").onsubmit = reporting(async (view) => {
  const text = $("text").value;
  const key = unsentKey();
  if (!text.trim() || view.isWatching) return;
  await act({ input: isChat() ? text : parse(text) });
  sessionStorage.removeItem(key);
  if (view !== app.view) return;
  if ($("text").value.startsWith(text)) $("text").value = $("text").value.slice(text.length);
  sessionStorage.setItem(unsentKey(), $("text").value);
});

$("stop").onclick = reporting((view) => call(`${threadPath(view.id)}/cancel`, { method: "POST" }));

// When the composer or a phone's keyboard takes room, the latest lines stay in sight
let room = 0;
new ResizeObserver(([{ target }]) => {
  target.scrollTop += Math.max(0, room - target.clientHeight);
  room = target.clientHeight;
}).observe($("conversation"));
