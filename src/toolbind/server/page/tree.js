// The timeline's entries as a tree: runs, then agents and `Send`s, then calls, then attempts.
//
// A row has `key`, `kind`, `name`, `node`, `children`, `start`, `end` and `hasError`. A call's row also has `entry`.

import { BAD_ENDINGS } from "./values.js";

export function treeOf(entries) {
  const runs = new Map();
  const calls = new Map();
  entries.forEach((entry, at) => {
    if (!runs.has(entry.run)) runs.set(entry.run, newRow(`run ${entry.run}`, "run", `Run ${runs.size + 1}`));
    let parent = calls.get(entry.parent) ?? runs.get(entry.run);
    for (const group of entry.groups ?? []) parent = groupIn(parent, group);
    const row = callRow(entry, at + 1);
    parent.children.push(row);
    calls.set(entry.id, row);
  });
  return [...runs.values()].map(tidied);
}

const newRow = (key, kind, name, more) => ({ key, kind, name, children: [], ...more });

function groupIn(parent, { key, name, node, branch, input }) {
  const fullKey = `${parent.key} ${key}`;
  const known = parent.children.findLast((child) => child.key === fullKey);
  if (known) return known;
  parent.children.push(newRow(fullKey, "group", branch ? `${name} ${branch}` : name, { node, branch, input }));
  return parent.children.at(-1);
}

function callRow(entry, number) {
  const start = entry.started_at;
  const end = entry.outcome === "running" ? Math.max(start, Date.now() / 1000) : start + (entry.duration ?? 0);
  const name = entry.kind === "model" ? entry.node.split(":").at(-1) : entry.name;
  const row = newRow(`call ${entry.id}`, entry.kind, name, { entry, number, node: entry.node, start, end });
  if (entry.retries) row.children = attemptsOf(row);
  return row;
}

function attemptsOf({ key, entry, number, node, start, end }) {
  const last = { status: entry.status, error: entry.error, outcome: entry.outcome, failed_after: end - start };
  let began = start;
  return [...entry.retries, last].map((attempt, at) => {
    const ended = start + attempt.failed_after;
    const times = { start: Math.min(began, ended), end: ended };
    began = ended + attempt.wait;
    return newRow(`${key} ${at}`, "attempt", `Attempt ${at + 1}`, { attempt, entry, number, node, ...times });
  });
}

export const isEmptyReply = (entry) => entry?.outcome === "done" && entry.reply?.trim() === "" && !entry.calls.length;

function wentWrong({ attempt, entry }) {
  if (attempt) return Boolean(attempt.error);
  if (!entry) return false;
  if (isEmptyReply(entry)) return true;
  const { outcome, calls = [], finish_reason: reason } = entry;
  return (
    ["failed", "refused", "unknown"].includes(outcome) || calls.some(({ error }) => error) || reason in BAD_ENDINGS
  );
}

/** Join rows that would say the same, gather `Send`s, and give each row the time and the errors of those under it. */
function tidied(row) {
  row.children = withFans(row.children.map(tidied));
  const [only] = row.children.length === 1 ? row.children : [];
  if (only?.kind === "group" && !only.branch && row.kind !== "run") {
    row.agent = only.name;
    row.children = only.children;
  } else if (row.branch && only?.kind === "model") {
    return { ...only, name: row.name, branch: row.branch, input: row.input };
  }
  return summed(row);
}

function summed(row) {
  const all = [row, ...row.children];
  row.start = Math.min(...all.map(({ start }) => start ?? Infinity));
  row.end = Math.max(...all.map(({ end }) => end ?? -Infinity));
  row.hasError = wentWrong(row) || row.children.some(({ hasError }) => hasError);
  return row;
}

/** The `Send`s to one node in one step stand under one row, in the order in which they were sent. */
function withFans(rows) {
  const result = [];
  const fans = new Map();
  for (const row of rows) {
    if (!row.branch) {
      result.push(row);
      continue;
    }
    let fan = fans.get(row.node);
    if (!fan || fan.children.some(({ branch }) => branch === row.branch)) {
      fan = newRow(`fan ${row.key}`, "fan", row.node.split(":").at(-1), { node: row.node });
      fans.set(row.node, fan);
      result.push(fan);
    }
    fan.children.push(row);
  }
  return result.map((row) => {
    if (row.kind !== "fan") return row;
    row.children.sort((one, other) => one.branch - other.branch);
    return row.children.length === 1 ? row.children[0] : summed(row);
  });
}

/** The entries of a row, and of all under it. */
export function entriesIn(row) {
  const own = row.entry && row.kind !== "attempt" ? [row.entry] : [];
  return [...own, ...row.children.flatMap(entriesIn)];
}

export const rowsIn = (rows) => rows.flatMap((row) => [row, ...rowsIn(row.children)]);
