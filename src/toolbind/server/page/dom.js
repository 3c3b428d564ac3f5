// Building and updating elements. Strings only ever become text nodes, never markup.

import { compact } from "./values.js";

export const $ = (id) => document.getElementById(id);

/** h("button.primary", {onclick}, "Send"). Properties are optional, and empty children are dropped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0] && Object.getPrototypeOf(children[0]) === Object.prototype) {
    const { data = {}, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.dataset, data);
  }
  for (const child of children.flat(Infinity).filter(Boolean)) {
    element.append(child instanceof Node ? child : compact(child));
  }
  return element;
}

export const button = (label, onclick, look = "") => h(`button.${look}`, { type: "button", onclick }, label);
export const tag = (text, tone) => h(`span.tag.${tone}`, text);

const keys = new WeakMap();
const versions = new WeakMap();

/**
 * Show `[key, build, version]` items. An element whose key is unchanged stays, with its focus, selection and typed
 * text. If its version has changed, it is brought into line with a new build, and keeps its first event handlers.
 */
export function reconcile(parent, items) {
  const spare = new Map([...parent.children].map((child) => [keys.get(child), child]));
  const wanted = items.filter(Boolean).map(([key, build, version]) => {
    const name = JSON.stringify(key);
    const known = spare.get(name);
    spare.delete(name);
    const child = known ?? build();
    if (known) update(known, build, version);
    keys.set(child, name);
    versions.set(child, JSON.stringify(version));
    return child;
  });
  const kept = new Set(wanted);
  for (const child of [...parent.children]) {
    if (!kept.has(child)) child.remove();
  }
  const focused = document.activeElement;
  wanted.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at]);
  });
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // It was moved
}

/** For one of `reconcile`'s items, without the others. False if it is not shown yet. */
export function updateItem(parent, [key, build, version]) {
  const name = JSON.stringify(key);
  let child = parent.lastElementChild;
  while (child && keys.get(child) !== name) child = child.previousElementSibling;
  if (child) update(child, build, version);
  return Boolean(child);
}

function update(element, build, version) {
  const text = JSON.stringify(version);
  if (versions.get(element) !== text) morph(element, build());
  versions.set(element, text);
}

function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old instanceof Text) return morphText(old, fresh.data);
  morphAttributes(old, fresh);
  const oldChildren = [...old.childNodes];
  const freshChildren = [...fresh.childNodes];
  freshChildren.forEach((child, at) => (at < oldChildren.length ? morph(oldChildren[at], child) : old.append(child)));
  for (const child of oldChildren.slice(freshChildren.length)) child.remove();
}

/** Only the end that differs is replaced, since a selection would not outlast new text for the whole node. */
function morphText(node, text) {
  const kept = sharedStart(node.data, text);
  if (kept < Math.max(node.length, text.length)) node.replaceData(kept, node.length - kept, text.slice(kept));
}

function morphAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name); // The reader has opened it
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style")
      old.style.cssText = value; // The page's policy forbids the attribute
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

export function sharedStart(one, other) {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** Make a change, and stay at the bottom if the reader was there and is not selecting text. */
export function followingEnd(scroller, change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 48;
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && scroller.contains(selection.anchorNode);
  change();
  if (wasAtEnd && !isSelecting) scroller.scrollTop = scroller.scrollHeight;
}

/** Without the clipboard, as on a plain HTTP host, the text is selected for the reader to copy. */
export async function copyText(source, control) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    control.dataset.state = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    control.dataset.state = "Selected";
  }
  setTimeout(() => delete control.dataset.state, 1500);
}
