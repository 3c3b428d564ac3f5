// What a thread asks of its user: decisions on calls, answers to questions, and whether to go on.

import { $, compact, explained, fields, h, isRecord, parse, pretty, reconcile } from "./dom.js";
import { isElicitation, requestForm } from "./elicitation.js";

let lastBox = null;

/** `act(body)` starts a run, and rejects if the server refuses it. */
export function showCards({ id, thread, progress, active }, status, act) {
  const answering = (asked) => (answer) => act({ resume: { [asked.id]: answer } });
  const cards = (thread?.interrupts ?? []).map((asked) => [asked, () => CARDS[asked.kind](asked, answering(asked))]);
  const work = progress ?? [...new Set(active.size ? active.values() : thread?.next)].join(", ");
  reconcile($("cards"), [
    ...cards,
    status === "running" && [work, () => h("p.working", compact(work))],
    ["stopped", "failed"].includes(status) && [[id, thread.next, thread.error], () => unfinished(thread, act)],
  ]);
  for (const fieldset of $("cards").querySelectorAll("fieldset")) fieldset.disabled = status === "running";
  // An answer typed into the composer would drop the question, so a new question takes the idle cursor
  const box = $("cards").querySelector("textarea:enabled, .field :enabled");
  if (box && box !== lastBox && document.activeElement === $("text") && !$("text").value) box.focus();
  lastBox = box;
}

const CARDS = {
  approval: ({ value }, answer) => card("Approval needed", decision(value, answer)),

  review({ value }, answer) {
    const decisions = value.action_requests.map(() => null);
    const parts = value.action_requests.map(({ name, args, description }, at) =>
      decision({ tool: name, args, description, ...value.review_configs[at] }, async (chosen) => {
        decisions[at] = chosen;
        if (decisions.every(Boolean)) await answer({ decisions });
      }));
    return card(parts.length > 1 ? `Decide on each of ${parts.length} calls` : "Approval needed", parts);
  },

  question({ value, response_schema: schema }, answer) {
    if (isElicitation(value)) return card("Question", elicitation(value, answer));
    const problem = h("p.alert", { role: "alert", hidden: true });
    const choices = schema?.enum ?? (schema?.type === "boolean" ? [true, false] : null);
    const asJson = h("input", { type: "checkbox", checked: Boolean(schema) && schema.type !== "string" });
    const label = (choice) => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : compact(choice));
    const button = (choice) => h("button", { onclick: trying(problem, () => answer(choice)) }, label(choice));
    const controls = choices
      ? h("div.actions", choices.map(button))
      : entry("Your answer", "", "Answer", trying(problem, (text) => answer(asJson.checked ? parse(text) : text)),
        h("label", asJson, "JSON"));
    const format = schema && !choices && h("details", h("summary", "Expected format"), h("pre", pretty(schema)));
    return card("Question", h("div.part", fields(value), format, controls, problem));
  },
};

const card = (title, ...parts) => h("fieldset.card", { ariaLabel: title }, h("h3", title), parts);

/** An action whose failure is shown in place, so that what was typed stays. */
const trying = (problem, action) => async (given) => {
  try {
    problem.hidden = true;
    await action(given);
  } catch (error) {
    problem.textContent = explained(error);
    problem.hidden = false;
    problem.scrollIntoView({ block: "nearest" });
  }
};

function entry(label, value, verb, submit, extra) {
  const rows = Math.min(12, value.split("\n").length);
  const input = h(value ? "textarea.code" : "textarea", { value, rows, ariaLabel: label, placeholder: label });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value);
  };
  return h("form", { onsubmit }, input, h("div.actions", h("button.primary", verb), extra));
}

function decision({ tool, args, preview, description, allowed_decisions: allowed }, decide) {
  const problem = h("p.alert", { role: "alert", hidden: true });
  const controls = h("div");
  const choose = (build) => trying(problem, async (text) => {
    const chosen = build(text);
    await decide(chosen);
    offer(chosen.type);
  });
  const ask = (label, value, verb, build) => () => {
    const back = h("button", { type: "button" }, "Back");
    back.onclick = () => {
      offer();
      problem.hidden = true;
      controls.querySelector("button").focus();
    };
    controls.replaceChildren(entry(label, value, verb, choose(build), back));
    controls.querySelector("textarea").focus();
    controls.scrollIntoView({ block: "nearest" });
  };
  const actions = {
    approve: choose(() => ({ type: "approve" })),
    edit: ask("Arguments", pretty(args), "Approve with these", (text) => ({ type: "edit", args: parse(text) })),
    reject: ask("Reason, for the model (optional)", "", "Reject call", (message) => ({ type: "reject", message })),
    respond: ask("The result to give the model", "", "Send result", (message) => ({ type: "respond", message })),
  };
  const hasArgs = isRecord(args) && Object.keys(args).length > 0;
  const types = allowed ?? ["approve", ...(hasArgs ? ["edit"] : []), "reject"];
  const offer = (chosen) => controls.replaceChildren(h("div.actions", types.map((type) =>
    h(type === (chosen ?? "approve") ? "button.primary" : "button", { onclick: actions[type] },
      type[0].toUpperCase() + type.slice(1), type === chosen && " ✓"))));
  offer();
  const shown = preview ?? description;
  return h("div.part", h("code.tool", tool), shown != null && h("div.preview", fields(shown)), hasArgs && fields(args),
    controls, problem);
}

function elicitation({ server, tool_name: tool, requests }, answer) {
  const problem = h("p.alert", { role: "alert", hidden: true });
  const forms = requests.map(requestForm);
  const respond = trying(problem, (action) => {
    const response = (form) => (action === "accept" ? { action, content: form.content() } : { action });
    return answer({ responses: Object.fromEntries(requests.map(({ key }, at) => [key, response(forms[at])])) });
  });
  const onsubmit = (event) => {
    event.preventDefault();
    respond("accept");
  };
  const refusal = (label) => h("button", { type: "button", onclick: () => respond(label.toLowerCase()) }, label);
  const actions = h("div.actions", h("button.primary", "Accept"), refusal("Decline"), refusal("Cancel"));
  return h("div.part", fields({ server, tool }), h("form", { onsubmit }, forms.map((form) => form.elements), actions),
    problem);
}

function unfinished({ next, error }, act) {
  const problem = h("p.alert", { role: "alert", hidden: true });
  const onclick = trying(problem, () => act({ continue: true }));
  const button = h("button", { onclick }, error ? "Try again" : "Continue");
  const text = error ?? "Its finished steps are kept.";
  const element = card(`${error ? "Failed in" : "Stopped at"} ${next.join(", ")}`,
    h("div.part", fields(text), h("div.actions", button), problem));
  element.classList.add(error ? "failed" : "stopped");
  return element;
}
