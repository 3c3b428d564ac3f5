// The server's API. Paths are relative, so the page also works under a proxy's prefix.

import { parse } from "./values.js";

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: (value) => sessionStorage.setItem("token", value),
};

export const threadPath = (id) => `threads/${encodeURIComponent(id)}`;

/** A response that succeeded. Otherwise it throws the server's message, with a `status` that is 0 if there is none. */
export async function call(path, { body, accept = "application/json", ...options } = {}) {
  const headers = { authorization: `Bearer ${token.get()}`, accept, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...options, headers, body: JSON.stringify(body) }).catch(() => null);
  if (response?.ok) return response;
  const said = (await response?.json().catch(() => null))?.error;
  const message =
    said?.message ?? (response ? `The server answered ${response.status}.` : "The server cannot be reached.");
  throw Object.assign(new Error(message), { status: response?.status ?? 0, code: said?.code });
}

export const get = async (path) => parse(await (await call(path)).text());
export const post = async (path, body) => parse(await (await call(path, { method: "POST", body })).text());

/** Opens a stream, and returns its `[name, data]` events. EventSource cannot send a token or a body. */
export const stream = async (path, options) => events(await call(path, { ...options, accept: "text/event-stream" }));

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = /^event: (.*)\ndata: (.*)$/.exec(block) ?? [];
      if (name) yield [name, parse(data)];
    }
  }
}
