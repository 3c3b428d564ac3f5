// The keyboard.

import { $ } from "./dom.js";
import { showPane, write } from "./panes.js";
import { newThread } from "./threads.js";

const SHORTCUTS = {
  n: newThread,
  "/": write,
  t() {
    showPane("inspector");
    $("timeline").querySelector("[tabindex='0']")?.focus();
  },
};
const STEPS = {
  ArrowDown: "nextElementSibling",
  ArrowRight: "nextElementSibling",
  ArrowUp: "previousElementSibling",
  ArrowLeft: "previousElementSibling",
};

document.onkeydown = (event) => {
  if (event.isComposing || event.defaultPrevented) return;
  const wasUsed = event.target.matches("textarea, input, select") ? inField(event) : outsideFields(event);
  if (wasUsed) event.preventDefault();
};

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

function inField(event) {
  const { key, target } = event;
  if (key === "Escape") target.blur();
  const isTouch = matchMedia("(pointer: coarse)").matches;
  const breaksLine = event.shiftKey || target.matches(".code, .long") || (isTouch && target.matches("textarea"));
  if (key !== "Enter" || !target.form || target.matches("select") || (breaksLine && !hasModifier(event))) return false;
  target.form.requestSubmit();
  return true;
}

function outsideFields(event) {
  const { key, target } = event;
  if (hasModifier(event) || target.closest("dialog")) return false;
  if (key in STEPS && target.parentElement.matches("[data-arrows]")) {
    const next = target[STEPS[key]];
    next?.focus();
    if (!next?.matches(".quiet")) next?.click();
    return true;
  }
  SHORTCUTS[key]?.();
  return key in SHORTCUTS;
}
