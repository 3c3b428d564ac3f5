// The drawing of the graph: its zoom, and the marks on its nodes.

import { $ } from "./dom.js";
import { app, statusOf } from "./store.js";

const READABLE_SCALE = 0.85; // A larger graph scrolls, until the reader zooms out
const ZOOM_STEP = 1.25;
const MARGIN = 16;

// The one place where markup is parsed: the server's own drawing, whose labels it has escaped
const asMarkup = { createHTML: (svg) => svg };
const policy = window.trustedTypes?.createPolicy("drawing", asMarkup) ?? asMarkup;

const pane = $("graph");
let drawn = null;
let chosenScale = null;
let followed = null;

export function showGraph(view, selected) {
  if (!app.graph) return;
  if (drawn !== app.graph) draw(app.graph);
  const status = statusOf(view);
  const names = view.active.size ? [...view.active.values()] : (view.thread?.next ?? []);
  const innermost = names.filter((name) => !names.some((other) => other.startsWith(`${name}:`)));
  const active = innermost.map(elementFor);
  const chosen = view.selected && selected?.node ? elementFor(selected.node) : null;
  for (const element of pane.querySelectorAll("[data-node]")) {
    element.dataset.status = active.includes(element) ? status : "";
    element.toggleAttribute("data-selected", element === chosen);
  }
  follow(chosen ?? active[0]);
}

function draw(graph) {
  drawn = graph;
  chosenScale = null;
  pane.replaceChildren(new DOMParser().parseFromString(policy.createHTML(graph.svg), "image/svg+xml").documentElement);
  resize();
}

/** An agent that a node or a tool calls is not drawn, so the nearest node around it stands for it. */
function elementFor(name) {
  const around = [...pane.querySelectorAll("[data-node]")].filter(({ dataset }) =>
    `${name}:`.startsWith(`${dataset.node}:`),
  );
  return around.sort((one, other) => other.dataset.node.length - one.dataset.node.length)[0];
}

/** Scroll to a node that has just been marked, if it is out of sight. */
function follow(element) {
  if (element === followed || !pane.clientWidth) return;
  followed = element;
  if (!element) return;
  const box = element.getBoundingClientRect();
  const frame = pane.getBoundingClientRect();
  if (box.left < frame.left || box.right > frame.right) pane.scrollLeft += middle(box).x - middle(frame).x;
  if (box.top < frame.top || box.bottom > frame.bottom) pane.scrollTop += middle(box).y - middle(frame).y;
}

const middle = (box) => ({ x: box.left + box.width / 2, y: box.top + box.height / 2 });
const naturalSize = () => pane.firstElementChild.viewBox.baseVal;

function fittingScale() {
  const { width, height } = naturalSize();
  return Math.min(1, (pane.offsetWidth - MARGIN) / width, (pane.offsetHeight - MARGIN) / height);
}

const scale = () => chosenScale ?? Math.max(READABLE_SCALE, fittingScale());

/** What was in the middle stays there. */
function resize() {
  if (!drawn || !pane.clientWidth) return;
  const across = (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth;
  const down = pane.scrollTop && (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight;
  const isFirstTime = !pane.firstElementChild.style.width;
  const { width, height } = naturalSize();
  Object.assign(pane.firstElementChild.style, { width: `${width * scale()}px`, height: `${height * scale()}px` });
  pane.scrollLeft = (isFirstTime ? 0.5 : across) * pane.scrollWidth - pane.clientWidth / 2;
  pane.scrollTop = down * pane.scrollHeight - pane.clientHeight / 2;
}

function zoomTo(wanted) {
  chosenScale = wanted && Math.min(3, Math.max(0.1, wanted));
  resize();
}

$("zoom-in").onclick = () => zoomTo(scale() * ZOOM_STEP);
$("zoom-out").onclick = () => zoomTo(scale() / ZOOM_STEP);
$("zoom-fit").onclick = () => zoomTo(fittingScale());
$("enlarge").onclick = () => {
  $("enlarge").ariaPressed = String($("inspector").classList.toggle("large-graph"));
  zoomTo(null);
};

pane.addEventListener(
  "wheel",
  (event) => {
    if (!event.ctrlKey) return; // A pinch on a touchpad has it too
    event.preventDefault();
    zoomTo(scale() * ZOOM_STEP ** (-event.deltaY / 100));
  },
  { passive: false },
);

pane.onpointermove = ({ buttons, pointerType, movementX, movementY }) => {
  if (buttons === 1 && pointerType === "mouse") pane.scrollBy(-movementX, -movementY);
};

new ResizeObserver(() => requestAnimationFrame(resize)).observe($("shape"));
