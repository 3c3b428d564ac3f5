// Which pane a narrow screen shows.

import { $ } from "./dom.js";

export function showPane(name) {
  if (document.body.dataset.pane === name) return;
  const focused = document.activeElement;
  document.body.dataset.pane = name;
  for (const list of [$("conversation"), $("timeline")]) list.scrollTop = list.scrollHeight;
  for (const button of $("panes").children) button.ariaPressed = String(button.dataset.pane === name);
  if (!focused.checkVisibility()) $(name).focus(); // It was in the pane that has gone
}

export function write() {
  showPane("chat");
  $("text").focus();
}

$("panes").onclick = ({ target }) => target.dataset.pane && showPane(target.dataset.pane);
