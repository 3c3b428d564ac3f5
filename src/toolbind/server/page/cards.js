// What a thread asks of its user: decisions on calls, answers to questions, and whether to go on.

import { decision, review } from "./decisions.js";
import { $, button, h, reconcile } from "./dom.js";
import { elicitation, isElicitation } from "./elicitation.js";
import { act, settle } from "./session.js";
import { statusOf } from "./store.js";
import { compact, nodeLabel, parse, pretty } from "./values.js";
import { fields, problemLine, textForm, trying } from "./widgets.js";

let lastBox = null;
let shownIds = [];

export function showCards(view) {
  const { id, thread, progress, active } = view;
  const status = statusOf(view);
  const answering = (asked) => (answer) => act({ resume: { [asked.id]: answer } });
  const cards = (thread?.interrupts ?? []).map((asked) => [asked, () => CARDS[asked.kind](asked, answering(asked))]);
  const ids = (thread?.interrupts ?? []).map((asked) => asked.id);
  if (ids.length && shownIds.some((shown) => !ids.includes(shown))) settle(view); // Another tab may have decided
  shownIds = ids;
  const work = progress ?? [...new Set(active.size ? active.values() : thread?.next)].map(nodeLabel).join(", ");
  const isUnfinished = status === "stopped" || status === "failed";
  reconcile($("cards"), [
    ...cards,
    status === "running" && [work, () => h("p.working", compact(work))],
    isUnfinished && [[id, thread.next, thread.error, thread.unfinished_calls], () => unfinished(thread)],
  ]);
  for (const fieldset of $("cards").querySelectorAll("fieldset")) {
    fieldset.disabled = status === "running" || view.isSettling;
  }
  // An answer typed into the composer would drop the question, so a new question takes the idle cursor
  const box = $("cards").querySelector("textarea:enabled, .field :enabled");
  if (box && box !== lastBox && document.activeElement === $("text") && !$("text").value) box.focus();
  lastBox = box;
}

const card = (title, parts, look = "") => h(`fieldset.card.${look}`, { ariaLabel: title }, h("h3", title), parts);

const CARDS = {
  approval: ({ value }, answer) =>
    card(
      "Approval needed",
      decision(value, (chosen) => chosen && answer(chosen)),
    ),

  review({ value }, answer) {
    const { length } = value.action_requests;
    return card(length > 1 ? `Decide on each of ${length} calls` : "Approval needed", review(value, answer));
  },

  question: ({ value, response_schema: schema }, answer) =>
    card("Question", isElicitation(value) ? elicitation(value, answer) : question(value, schema, answer)),
};

function question(value, schema, answer) {
  const problem = problemLine();
  const choices = schema?.enum ?? (schema?.type === "boolean" ? [true, false] : null);
  if (choices) {
    const label = (choice) => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : compact(choice));
    const buttons = choices.map((choice) =>
      button(
        label(choice),
        trying(problem, () => answer(choice)),
      ),
    );
    return h("div.part", fields(value), h("div.actions", buttons), problem);
  }
  const asJson = h("input", { type: "checkbox", checked: Boolean(schema) && schema.type !== "string" });
  const submit = trying(problem, (text) => answer(asJson.checked ? parse(text) : text));
  const form = textForm({ label: "Your answer", verb: "Answer", submit, extra: h("label", asJson, "JSON") });
  const format = schema && h("details", h("summary", "Expected format"), h("pre", pretty(schema)));
  return h("div.part", fields(value), format, form, problem);
}

function unfinished({ next, error, unfinished_calls: calls }) {
  const problem = problemLine();
  const triesAgain = error && calls.every((call) => call.runs_again);
  const goOn = button(
    triesAgain ? "Try again" : "Continue",
    trying(problem, () => act({ continue: true })),
  );
  const nodes = [...new Set(next)].join(", ");
  const title = error ? `Failed${nodes && ` in ${nodes}`}` : `Stopped at ${nodes}`;
  const reason = fields(error ?? "Its finished steps are kept. A node that had not finished starts over.");
  const part = h("div.part", reason, calls.map(fateOf), nodes && h("div.actions", goOn), problem);
  return card(title, part, error ? "failed" : "stopped");
}

const PASTS = {
  done: " has run.",
  failed: " raised an error, and may have done part of its work.",
  unknown: " was at work when the run stopped. It may have taken effect, or may still.",
};

function fateOf(call) {
  return h("p.fate", call.tool ? h("code", call.tool) : "A tool", PASTS[call.outcome], futureOf(call));
}

function futureOf({ outcome, is_guarded: isGuarded, runs_again: runsAgain }) {
  if (!isGuarded) return " Its node calls it directly and will start over, so it will run a second time.";
  if (runsAgain) return " It is safe to repeat, so it will run again.";
  const told = outcome === "failed" ? "of the error" : "that its outcome is unknown";
  return ` It will not run again: the model will be told ${told}, and decides what to do.`;
}
