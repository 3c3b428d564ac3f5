// Starts the page, and paints its panes.

import { token } from "./api.js";
import { showCards } from "./cards.js";
import { showDrafts, showMessages } from "./chat.js";
import { showComposer } from "./composer.js";
import { showDetail } from "./detail.js";
import { $, followingEnd } from "./dom.js";
import { showGraph } from "./graph.js";
import "./keys.js";
import { navigate, poll, reporting } from "./session.js";
import { app, paintWith } from "./store.js";
import { showBar, showThreads } from "./threads.js";
import { showTimeline } from "./timeline.js";

const POLL_MS = 2000;

function paint(view) {
  $("offline").textContent = app.offline ?? "";
  $("offline").hidden = !app.offline;
  showThreads(view);
  showBar(view);
  showComposer(view);
  followingEnd($("conversation"), () => {
    showMessages(view);
    showCards(view);
  });
  const selected = showTimeline(view);
  showGraph(view, selected);
  showDetail(view, selected);
}

$("sign-in").onsubmit = reporting(async () => {
  token.set($("token").value.trim());
  await poll();
  $("token-refused").hidden = !$("sign-in").open;
});

// The second click of a double click would land on whatever button has taken the first one's place
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("#cards button, #composer button, #trial-form button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

paintWith(paint, (view) => followingEnd($("conversation"), () => showDrafts(view)));
addEventListener("hashchange", navigate);
setInterval(() => document.hidden || poll(), POLL_MS);
navigate();
