// Deciding on a tool call: approve, edit, reject, or answer in the tool's place.

import { button, h, tag } from "./dom.js";
import { isRecord, parse, pretty } from "./values.js";
import { fields, problemLine, textForm, trying } from "./widgets.js";

/** Several calls, whose decisions are sent together once each has one. */
export function review({ action_requests: requests, review_configs: configs }, answer) {
  const decisions = requests.map(() => null);
  return requests.map(({ name, args, description }, at) =>
    decision({ tool: name, args, description, ...configs[at] }, async (chosen) => {
      decisions[at] = chosen;
      if (decisions.every(Boolean)) await answer({ decisions });
    }),
  );
}

/** `decide` gets each decision, and `null` when it is taken back. Only what the card shows as chosen ever counts. */
export function decision({ tool, args, preview, description, allowed_decisions: allowed }, decide) {
  const hasArgs = isRecord(args) && Object.keys(args).length > 0;
  const types = allowed ?? ["approve", ...(hasArgs ? ["edit"] : []), "reject"];
  const problem = problemLine();
  const call = h("div.call-shown");
  const controls = h("div");
  let editedText = pretty(args);

  function show(chosen) {
    const isEdited = chosen?.type === "edit";
    const about = preview ?? description; // It describes the model's arguments, and not edited ones
    call.replaceChildren(
      h(
        "div",
        h("div.actions", h("code.tool", tool), isEdited && tag("edited", "changed")),
        !isEdited && about != null && h("div.preview", fields(about)),
        isEdited ? fields(chosen.args) : hasArgs && fields(args),
      ),
    );
    controls.replaceChildren(
      h(
        "div.actions",
        types.map((type) => {
          const isChosen = type === chosen?.type;
          const label = `${type[0].toUpperCase()}${type.slice(1)}${isChosen ? " ✓" : ""}`;
          return button(label, actions[type], isChosen || (!chosen && type === "approve") ? "primary" : "");
        }),
      ),
    );
  }

  const choose = (build) =>
    trying(problem, async (text) => {
      const chosen = build(text);
      try {
        await decide(chosen);
      } catch (error) {
        await decide(null);
        if (!controls.querySelector("form")) show(null);
        throw error;
      }
      const hadFocus = controls.contains(document.activeElement);
      show(chosen);
      if (hadFocus) controls.querySelector(".primary").focus();
    });

  function goBack() {
    show(null);
    problem.hidden = true;
    controls.querySelector("button").focus();
  }

  function ask(form, build) {
    decide(null);
    show(null);
    controls.replaceChildren(textForm({ ...form, submit: choose(build), extra: button("Back", goBack) }));
    controls.querySelector("textarea").focus();
    controls.scrollIntoView({ block: "nearest" });
  }

  function edited(text) {
    editedText = text;
    return { type: "edit", args: parse(text) };
  }

  const withMessage = (type) => (message) => ({ type, message });
  const actions = {
    approve: choose(() => ({ type: "approve" })),
    edit: () => ask({ label: "Arguments", value: editedText, verb: "Approve with these", look: "code" }, edited),
    reject: () => ask({ label: "Reason, for the model (optional)", verb: "Reject call" }, withMessage("reject")),
    respond: () => ask({ label: "The result to give the model", verb: "Send result" }, withMessage("respond")),
  };
  show(null);
  return h("div.part", call, controls, problem);
}
