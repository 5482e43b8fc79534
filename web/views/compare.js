// The blind comparison of outputs from before and after training.

import { h, percent, plural, show, whole } from "../dom.js";
import { card, empty, form, heading, table } from "../parts.js";
import { documentPane, prose } from "../prose.js";

const share = (found) => (found ? `${percent(found.mean)} (${percent(found.low)} to ${percent(found.high)})` : "no pair yet");

export async function compareView({ api }) {
  const [task, results] = [h("div", {}), h("div", {})];

  async function refresh() {
    const [pair, { items }] = await Promise.all([api.get("comparisons/next"), api.get("comparisons")]);
    show(task, pair ? choosing(pair) : empty("No pair is waiting for you", "New ones come each time the run is tried on its held-out documents."));
    show(results, items.length > 0 && tallies(items));
  }

  function choosing({ step, document_id, document: text, outputs, left }) {
    async function send(data) {
      await api.post("comparisons", { step, document_id, choice: Number(data.get("choice")) || null });
      await refresh();
      task.querySelector("h2")?.focus();
    }
    const button = (value, label, kind) => h("button", { name: "choice", value, class: kind }, label);
    return h("div", { class: "split" },
      card(null, h("h2", { tabindex: -1 }, "The document"), documentPane(api, text)),
      form(send,
        outputs.map((output, index) => card(`Output ${"AB"[index]}`, prose(api, output))),
        h("div", { class: "row" }, button(1, "A is better", "primary"), button(2, "B is better", "primary"), button(0, "Neither"),
          h("span", { class: "muted figures" }, `${plural(left, "pair")} left`))));
  }

  await refresh();
  return [heading("Compare", "One output is from before training and one from after. Which is better?"), h("div", { class: "stack" }, task, results)];
}

const tallies = (items) =>
  card("What people chose",
    table("What people chose", ["Step", "Choices", "The trained model wins", "People agree with the judge"],
      items.map((each) => [whole(each.step), whole(each.choices), share(each.win_rate), share(each.agreement)])),
    h("p", { class: "legend" }, "With 95% intervals. A tie is half a win, and is left out of agreement. In a run with no judge, the held-out score stands in for one."));
