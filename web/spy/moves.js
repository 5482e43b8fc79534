// The two things that a person hands in: an output and a vote. Each gives its element and its draft.

import { h, show } from "../dom.js";
import { badge, card, field, form, submit } from "../parts.js";
import { prose } from "../prose.js";
import { draft } from "./draft.js";

export function editor(api, token, view, handIn) {
  const [count, limit] = [h("span", {}), view.max_output_tokens];
  function showCount(tokens) {
    show(count, tokens === null ? `At most ${limit} tokens` : `${tokens} of ${limit} tokens`);
    count.className = tokens > limit ? "problem figures" : "muted figures";
  }
  showCount(null);
  const typed = draft(api, `spyrl-output-${token}`, view.draft, { rows: 9, required: true }, showCount);
  const element = card("Your task", h("p", { class: "task" }, view.instructions), h("p", { class: "muted" }, advice(view)),
    form(() => typed.handIn(handIn), field("Your text", typed.box), h("div", { class: "row spread" }, submit("Hand it in"), count)));
  return { element, typed };
}

function advice({ role, gap, picture }) {
  if (picture) return role === "spy" ? "You cannot see the others' picture. Write as though you could." : "The spy's picture is not the same as the others'. Show that you have seen yours.";
  if (role !== "spy") return "Your copy is as it should be, and the spy's is not. Show that you have read it.";
  return gap
    ? "Your copy has a part missing, where it says [...]. Write as though you had read it all."
    : "A part of your copy may differ from the others'. Write so that nobody can tell.";
}

export function ballot(api, token, view, handIn) {
  const typed = draft(api, `spyrl-reason-${token}`, view.draft, { rows: 2 });
  const choiceKey = `spyrl-choice-${token}`;

  async function send(data) {
    const choice = data.has("abstain") ? null : Number(data.get("choice"));
    await typed.handIn((thoughts) => handIn({ choice, thoughts }));
    localStorage.removeItem(choiceKey);
  }

  const candidates = view.outputs.map((output, index) => {
    const seat = index + 1;
    const checked = localStorage.getItem(choiceKey) === String(seat);
    const radio = h("input", { type: "radio", name: "choice", value: seat, checked, required: true, "aria-describedby": `output-${seat}` });
    function choose(event) {
      if (event.target !== radio && !getSelection().isCollapsed) return; // they are marking text, not choosing
      radio.checked = true;
      localStorage.setItem(choiceKey, seat);
      typed.stir();
    }
    return h("div", { class: "card candidate", onclick: choose },
      h("div", { class: "row" }, h("label", { class: "option" }, radio, h("strong", {}, `Player ${seat}`)), seat === view.seat && badge("You", "warm")),
      h("div", { id: `output-${seat}` }, prose(api, output)));
  });
  const element = form(send,
    h("fieldset", { class: "stack" }, h("legend", { class: "muted" }, `Each was asked: ${view.instructions}`), candidates),
    card(null, field("Why? You can leave this empty", typed.box),
      h("div", { class: "row" }, submit("Vote"), h("button", { name: "abstain", formnovalidate: true }, "Abstain"))));
  return { element, typed };
}
