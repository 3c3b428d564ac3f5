// JSON values, and numbers as people read them.

/**
 * Like JSON.parse. Its objects have no prototype, so `h` never takes one for an element's properties.
 * A long integer keeps its digits, because an approval must show the number that the tool will get.
 */
export const parse = (text) =>
  JSON.parse(text, (key, value, context) => {
    if (isRecord(value)) return Object.setPrototypeOf(value, null);
    return Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  });

/** The timeline holds arguments as text, which may be damaged or cut short. */
export function parseOrKeep(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export const isRecord = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
export const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const compact = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Spell out characters that would hide or reorder text. */
export const revealed = (text) =>
  text.replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
  );

/** A call's arguments on one line. */
export function inline(args) {
  if (!isRecord(args)) return revealed(compact(args ?? ""));
  return revealed(
    Object.entries(args)
      .map(([name, value]) => `${name}: ${compact(value)}`)
      .join(", "),
  );
}

export const explained = (error) => `${error instanceof SyntaxError ? "That is not JSON: " : ""}${error.message}`;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const nodeLabel = (path) => path.replaceAll(":", " › ");
export const listed = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

export function dollars(amount) {
  const digits =
    amount >= 0.1 ? { minimumFractionDigits: 2, maximumFractionDigits: 2 } : { maximumSignificantDigits: 2 };
  return `$${amount.toLocaleString("en", digits)}`;
}

/** The tokens and the cost of some model calls. A cost is never shown as whole when a price is unknown. */
export function spending(calls) {
  const counted = calls.filter(({ usage }) => usage);
  const priced = counted.filter(({ cost }) => cost != null);
  const tokens = counted.reduce((sum, { usage }) => sum + (usage.total_tokens ?? 0), 0);
  const cost = priced.reduce((sum, call) => sum + call.cost, 0);
  const price = `${priced.length < counted.length ? "at least " : ""}${dollars(cost)}`;
  return listed(tokens && count(tokens, "token"), priced.length && price);
}

export function when(unixTime) {
  const date = new Date(unixTime * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

const STATUS = { running: "Running", waiting: "Waiting for you", stopped: "Stopped", failed: "Failed" };
export const statusLabel = (status) => STATUS[status] ?? "";

/** By finish reason: a tag, and a sentence. A reply that ended well has neither. */
export const BAD_ENDINGS = Object.setPrototypeOf(
  {
    length: ["cut off", "Cut off at the limit on output tokens."],
    content_filter: ["filtered", "The provider's filter stopped this reply."],
    error: ["broken off", "The provider gave up on this reply."],
    incomplete: ["broken off", "The reply broke off before its end."],
    paused: ["unfinished", "The provider paused this reply, and it was not continued."],
  },
  null,
);
