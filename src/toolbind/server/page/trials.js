// "Try it again": a model call is sent again with changes, and the replies stand side by side.

import { get, post, threadPath } from "./api.js";
import { $, button, h, tag } from "./dom.js";
import { markdown } from "./markdown.js";
import { difference } from "./request.js";
import { bodyOf, turnForm } from "./trial-form.js";
import { BAD_ENDINGS, duration, explained, inline, isRecord, listed, parseOrKeep, spending } from "./values.js";
import { problemLine, trying } from "./widgets.js";

const TIMES = [1, 3, 5, 10];
const AT_ONCE = 3; // A browser has six connections, and the page needs some

const benches = new Map(); // So that closing the dialog loses no edit and no reply

const turnPath = (threadId, entryId) => `${threadPath(threadId)}/turns/${entryId}`;

export async function openTrials(threadId, entry, title) {
  const path = turnPath(threadId, entry.id);
  $("trial-title").textContent = title;
  try {
    if (!benches.has(path)) benches.set(path, bench(threadId, entry, await get(path)));
    $("bench").replaceChildren(...benches.get(path));
  } catch (error) {
    $("bench").replaceChildren(h("p.empty", explained(error)));
  }
  if (!$("trials").open) $("trials").showModal();
}

function bench(threadId, entry, turn) {
  const form = turnForm(
    turn,
    (entry.calls ?? []).map(({ name }) => name),
  );
  const options = turn.models.map((name) => h("option", { value: name, selected: name === turn.model }, name));
  const model = h("select", { ariaLabel: "Model" }, options);
  const times = h(
    "select",
    { ariaLabel: "How many times" },
    TIMES.map((number) => h("option", { value: number }, number === 1 ? "Once" : `${number} times`)),
  );
  const original = column("Original", entry.name, [], replyCard(entry, caseButton(threadId, entry.id, entry, {})));
  const columns = h("div.columns", { tabIndex: 0 }, original);

  const onsubmit = (event) => {
    event.preventDefault();
    if (!options.length) return;
    const settings = { model: model.value, times: Number(times.value), edits: form.edits() };
    columns.append(trial(`Trial ${columns.children.length}`, threadId, entry.id, settings));
    columns.lastChild.scrollIntoView({ inline: "nearest", block: "nearest" });
  };
  const missing =
    !turn.model &&
    h(
      "p.note",
      `The server was not started with the model of this call, ${entry.name}. Name it in --try-model, or in create_app's models=.`,
    );
  const controls = h(
    "div.controls",
    missing,
    options.length && h("div.actions", model, times, h("button.primary", "Send")),
  );
  return [
    h("form", { id: "trial-form", onsubmit }, h("div.scroll", { tabIndex: -1 }, form.element), controls),
    columns,
  ];
}

function column(title, model, edits, ...content) {
  const change = ({ label, was, now }) =>
    h("div.change", h("span.label", label), h("div.text", difference(was, now, 8)));
  return h("section.column", { ariaLabel: title }, h("h3", title, h("span.gist", model)), edits.map(change), content);
}

function trial(title, threadId, entryId, { model, times, edits }) {
  const changes = bodyOf(edits);
  const places = Array.from({ length: times }, () => h("div.reply", h("p.working", "Waiting")));
  const tally = h("p.tally", { role: "status", hidden: times === 1 });
  const replies = [];
  const waiting = [...places];
  async function work() {
    for (let place = waiting.shift(); place; place = waiting.shift()) {
      const sending = post(`${turnPath(threadId, entryId)}/trials`, { ...changes, model });
      const reply = await sending.catch((error) => ({ outcome: "failed", error: error.message }));
      place.replaceWith(replyCard(reply, caseButton(threadId, entryId, reply, changes)));
      replies.push(reply);
      tally.replaceChildren(...tallyOf(replies, times));
    }
  }
  for (let worker = 0; worker < AT_ONCE; worker++) work();
  return column(title, model, edits, !edits.length && h("p.note", "No text was changed."), tally, places);
}

/** How often each choice of tools was made. */
function tallyOf(replies, times) {
  const choiceOf = ({ outcome, calls }) =>
    outcome === "failed"
      ? "failed"
      : calls
          .map(({ name }) => name)
          .sort()
          .join(" + ") || "no call";
  const choices = [...Map.groupBy(replies, choiceOf)].sort(([, one], [, other]) => other.length - one.length);
  return choices.map(([choice, some]) => h("span", h("code", choice), ` ${some.length} of ${times}`));
}

/** A trial's reply has the fields of a timeline's entry. */
function replyCard(reply, save) {
  const { error, calls = [], repairs = [], finish_reason: reason, requests = [] } = reply;
  const callLine = ({ name, args, error: fault }) =>
    h("div.called", h("code.tool", name), h("div.text", inline(parseOrKeep(args))), fault && h("p.alert", fault));
  const isEmpty = reply.outcome === "done" && !reply.reply?.trim() && !calls.length;
  const sent = requests.map((text) => h("pre.raw", text));
  return h(
    "div.reply",
    error && h("p.alert", error),
    calls.map(callLine),
    reply.reply && markdown(reply.reply),
    isEmpty && h("p.note", "The reply was empty."),
    reason in BAD_ENDINGS && h("p.ending", BAD_ENDINGS[reason][1]),
    h(
      "p.figures",
      repairs.length > 0 && tag("repaired", "changed"),
      listed(reply.duration && duration(reply.duration), spending([reply])),
    ),
    sent.length > 0 && h("details", h("summary.note", "Exact request"), sent),
    save,
  );
}

/** Saves the turn, with this reply's calls as the right ones. A reply that could not be right has no button. */
export function caseButton(threadId, entryId, reply, changes) {
  if (reply.outcome !== "done" || reply.calls?.some(({ error }) => error)) return null;
  const problem = problemLine();
  const expected = (reply.calls ?? []).map(({ name, args }) => ({ name, args: parseOrKeep(args) }));
  const expect = expected.map(({ name, args }) => ({ name, args: wholeValuesIn(args) }));
  const save = trying(problem, async () => {
    const saved = await post(`${turnPath(threadId, entryId)}/cases`, { ...changes, expect });
    if (!saved.command) download("case.jsonl", `${JSON.stringify(saved.case)}\n`);
    const command = h("code", saved.command ?? "toolbind eval case.jsonl");
    control.replaceWith(h("p.note", { role: "status" }, "Saved. Run it with ", command));
  });
  const control = button("Save as a case", save);
  return h("div.save", control, problem);
}

/** A very long text is on record only in part, and a case may leave a parameter open. */
function wholeValuesIn(args) {
  const isCut = (value) => typeof value === "string" && /… \([\d,]+ characters in all\)$/.test(value);
  return Object.fromEntries(Object.entries(isRecord(args) ? args : {}).filter(([, value]) => !isCut(value)));
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/jsonl" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}

$("close-trials").onclick = () => $("trials").close();
