// Markdown as elements. markdown-it only parses, so no HTML is ever made or read. Nothing is loaded.

import { copyText, h } from "./dom.js";
import MarkdownIt from "./vendor/markdown-it.js";

const parser = new MarkdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false }); // Or `main.py` would be a link
parser.validateLink = (address) => /^(https?:\/\/|mailto:)/i.test(address);

parser.disable("reference"); // Or a list of sources such as `[1]: https://…` would vanish
parser.disable("text_join"); // So that `leaf` sees escapes

export const markdown = (text) => h("div.prose", nodesOf(tokensOf(text)));

/** Models do not escape a pipe in a table's code, where it would end the cell and push the row's last one out. */
function tokensOf(text) {
  const tokens = parser.parse(text, {});
  const lines = text.split("\n");
  for (const { type, map } of tokens) {
    if (type !== "tr_open") continue;
    lines[map[0]] = lines[map[0]]?.replace(/`[^`]+`/g, (code) => code.replace(/(?<!\\)\|/g, "\\|"));
  }
  const escaped = lines.join("\n");
  return escaped === text ? tokens : parser.parse(escaped, {});
}

/** Tokens are a flat list, in which one opens an element and a later one closes it. */
function nodesOf(tokens) {
  const open = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ token, children: [] });
    } else if (token.nesting === -1) {
      const { token: opening, children } = open.pop();
      const siblings = open.at(-1).children;
      siblings.push(container(opening, children.flat(), siblings.at(-1)));
    } else {
      open.at(-1).children.push(leaf(token));
    }
  }
  return open[0].children.flat();
}

function container(token, children, before) {
  if (token.hidden) return children; // The paragraph of a tight list's item
  if (isNoEmphasis(token, children, before)) return [token.markup, ...children, token.markup];
  if (token.tag === "a") return link(token.attrGet("href"), children);
  if (token.tag === "table") return h("div.wide", { tabIndex: 0 }, h("table", children));
  const element = h(token.tag, children);
  if (token.attrGet("start") !== null) element.start = token.attrGet("start");
  if (token.attrGet("style")) element.style.cssText = token.attrGet("style"); // A column's alignment
  return element;
}

/** Markdown would eat the operators of `2**3 + x**2`, the underscores of `__init__` and the stars of `*.py`. */
function isNoEmphasis({ tag, markup }, children, before) {
  if (tag !== "strong" && tag !== "em") return false;
  const followsOperand = typeof before === "string" && /[A-Za-z0-9)\]]$/.test(before);
  const isName = markup === "__" && children.every((child) => typeof child === "string" && /^\w*$/.test(child));
  const isGlob = markup === "*" && typeof children[0] === "string" && /^[./]/.test(children[0]);
  return followsOperand || isName || isGlob;
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return nodesOf(token.children);
    case "text_special": // Before any other sign, a backslash is likelier a path's, a pattern's or LaTeX's
      return token.info === "escape" && !"*_`|#<>~$".includes(token.content) ? token.markup : token.content;
    case "code_inline":
      return h("code", token.content);
    case "fence":
    case "code_block":
      return codeBlock(token.content.replace(/\n$/, ""));
    case "image":
      return link(token.attrGet("src"), [`Image: ${token.content || "untitled"}`]);
    case "softbreak":
    case "hardbreak":
      return h("br");
    case "hr":
      return h("hr");
    default:
      return token.content;
  }
}

/** Where the text is not the address, the host is shown after it. */
function link(href, children) {
  const element = h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, children);
  if (element.host && parser.normalizeLink(element.textContent) !== href) element.dataset.host = element.host;
  return element;
}

function codeBlock(code) {
  const onclick = ({ target }) => copyText(target.previousSibling, target);
  return h("div.code-block", h("pre", { dir: "ltr" }, code), h("button.copy", { ariaLabel: "Copy", onclick }));
}
