// The operator's own text, done by the starting model and by the trained one.

import { h, show, whole } from "../dom.js";
import { card, field, form, heading, submit } from "../parts.js";
import { pasteBox } from "../pasting.js";
import { beforeAndAfter } from "../prose.js";

export function tryView({ api, me }) {
  if (me.pictures) return [heading("Try it"), card(null, h("p", {}, "This run is played on pictures. To try its model on your own, run ", h("code", {}, "spyrl generate RUN --data FOLDER"), "."))];
  const { box, notice } = pasteBox(api, "spyrl-trial");
  const result = h("div", { role: "status" });

  async function send() {
    show(result, card(null, h("p", { class: "waiting" }, "Both models are writing. During training this can take a minute.")));
    try {
      const trial = await api.post("trials", { text: box.value }, { patient: true });
      const note = trial.step
        ? `The trained model is the latest one, from step ${whole(trial.step)}. One text proves little: Watch has the verdict.`
        : "The run has made no update yet, so both outputs are the starting model's.";
      show(result, card("The outputs", beforeAndAfter(api, trial), h("p", { class: "legend" }, note)));
    } catch (error) {
      show(result);
      throw error;
    }
  }

  return [
    heading("Try it", "Paste a text, and see what the model made of it before training and makes of it now. Nothing is stored."),
    h("div", { class: "stack" },
      card("The task", h("p", { class: "task" }, me.instructions), form(send, field("Your text", box), notice.element, submit("Try it"))),
      result),
  ];
}
