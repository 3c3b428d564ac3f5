// A message of any protocol as a flat list of blocks: text, reasoning, calls, results and media.

import { h, tag } from "./dom.js";
import { compact, count, isRecord, revealed } from "./values.js";

const SHOWN_IMAGE = /^data:image\/(png|jpeg|gif|webp);base64,/;
const REASONING = ["thinking", "redacted_thinking", "reasoning"];

export function blocksOf(value) {
  if (Array.isArray(value)) return value.flatMap(blocksOf);
  if (!isRecord(value)) return value == null || value === "" ? [] : [{ kind: "text", text: compact(value) }];
  const special = resultIn(value) ?? callIn(value) ?? mediaIn(value) ?? reasoningIn(value);
  if (special) return [special];
  const inner = ["text", "content", "parts", "tool_calls"].filter((key) => key in value);
  if (!inner.length) return [{ kind: "text", text: compact(value) }];
  return [...inner.flatMap((key) => blocksOf(value[key])), ...bareImagesIn(value)];
}

function resultIn(value) {
  if (value.functionResponse) {
    const { id, name, response, parts } = value.functionResponse;
    const hasOneField = isRecord(response) && Object.keys(response).length === 1;
    const text = compact(hasOneField ? Object.values(response)[0] : response);
    return { kind: "result", id, name, isError: response?.error !== undefined, blocks: blocksOf([text, parts]) };
  }
  if (value.role !== "tool" && !["tool_result", "function_call_output"].includes(value.type)) return null;
  const id = value.tool_call_id ?? value.tool_use_id ?? value.call_id;
  const blocks = [...blocksOf(value.content ?? value.output), ...bareImagesIn(value)];
  // Most protocols have no mark for a failure, so the model is told in the text
  const isError = value.is_error ?? /^Error\b/.test(blocks[0]?.text ?? "");
  return { kind: "result", id, name: value.tool_name ?? value.name, isError, blocks };
}

function callIn(value) {
  const asked = value.function ?? value.functionCall ?? value;
  const args = asked.arguments ?? asked.args ?? asked.input;
  if (!asked.name || (args === undefined && asked === value)) return null;
  return { kind: "call", id: value.call_id ?? value.id ?? asked.id, text: `${asked.name}(${compact(args ?? "")})` };
}

function mediaIn(value) {
  const source = value.inlineData ?? value.fileData ?? value.source ?? value.file ?? value.input_audio ?? value;
  if (!isRecord(source) || source.type === "text") return null;
  const data = source.base64 ?? source.data;
  const type = source.mimeType ?? source.mime_type ?? source.media_type ?? "application/octet-stream";
  const address = value.image_url?.url ?? value.image_url ?? source.file_data ?? source.fileUri ?? source.url;
  const url = typeof data === "string" && !REASONING.includes(value.type) ? `data:${type};base64,${data}` : address;
  return typeof url === "string" ? { kind: "media", url } : null;
}

/** Ollama's have no type. A browser tells an image's format from its bytes. */
const bareImagesIn = ({ images }) =>
  (Array.isArray(images) ? images : []).map((data) => ({ kind: "media", url: `data:image/png;base64,${data}` }));

function reasoningIn(value) {
  if (!REASONING.includes(value.type) && value.thought !== true) return null;
  return {
    kind: "reasoning",
    text: plainText(blocksOf(value.thinking ?? value.reasoning ?? value.summary ?? value.text)),
  };
}

/** For comparing, and for a line that has no room for more. */
export const plainText = (blocks) =>
  blocks.map((block) => (block.blocks ? plainText(block.blocks) : (block.text ?? `[${about(block.url)}]`))).join("\n");

function about(url) {
  const type = /^data:([^;,]*)/.exec(url)?.[1];
  if (type === undefined) return url.slice(0, 300);
  const bytes = Math.floor(((url.length - url.indexOf(",") - 1) * 3) / 4);
  return `${type}, about ${bytes < 2000 ? count(bytes, "byte") : `${Math.round(bytes / 1000).toLocaleString("en")} kB`}`;
}

/** Only an image whose bytes are at hand is shown. No address is ever fetched. */
export function thumbnail({ url }) {
  const image = SHOWN_IMAGE.test(url) && h("img", { src: url, alt: "" });
  return h("figure", image, h("figcaption", revealed(about(url))));
}

export function blockElement(block) {
  const id = block.id && h("span.id", revealed(compact(block.id)));
  switch (block.kind) {
    case "media":
      return thumbnail(block);
    case "call":
      return h("div.block.asked", h("code", revealed(block.text)), id);
    case "result":
      return h(
        `div.block.result.${block.isError ? "failed" : ""}`,
        h(
          "div.note",
          "Result",
          block.name && [" of ", h("code", block.name)],
          id,
          block.isError && tag("error", "failed"),
        ),
        block.blocks.map(blockElement),
      );
    case "reasoning":
      return h("div.note", `Reasoning: ${revealed(block.text) || "encrypted"}`);
    default:
      return h("div", { dir: "auto" }, revealed(block.text));
  }
}
