// Whether the model got better: the verdict, then examples, baselines and measures.

import { capital, h, plural, preview } from "../dom.js";
import { badge, bar, card, table } from "../parts.js";
import { inWords } from "../pictures.js";
import { beforeAndAfter, documentPane } from "../prose.js";

const OUTCOMES = { better: "good", worse: "bad" };
const FINDINGS = { fired: "bad", quiet: "good" };

export const answer = (api, { verdict, ending, examples, rivals, measures }, instructions) => [
  ending?.sign && h("p", { class: "alarm" }, `The run ${ending.cause}: ${ending.sign}.`),
  h("section", { class: `verdict ${OUTCOMES[verdict.outcome] ?? ""}` }, h("h2", {}, "Did it get better?"), verdict.paragraphs.map((text) => h("p", {}, text))),
  examples.length > 0 && card("Before and after",
    h("p", { class: "muted" }, "These are the first held-out documents, so nobody has picked them. The task: ", h("q", {}, instructions)),
    examples.map((example, index) =>
      h("div", { class: "example" },
        h("details", {}, h("summary", {}, `Example ${index + 1}: ${preview(inWords(example.document), 110)}`), documentPane(api, example.document)),
        beforeAndAfter(api, example)))),
  rivals.length > 0 && baselines(rivals, verdict.evidence),
  verdict.evidence && changes(measures, verdict.evidence),
];

function baselines(rivals, { scored_by }) {
  const highest = Math.max(...rivals.map((each) => each.score), Number.MIN_VALUE);
  return card("Against the baselines",
    h("p", { class: "muted" }, `The score is ${scored_by}. A model that has learned the task should beat all the rest here.`),
    rivals.map(({ name, meaning, score }, index) =>
      bar([capital(name), h("small", {}, meaning)], Math.max(0, score) / highest, score.toFixed(3), index ? "" : "good")));
}

function changes(measures, { step, documents }) {
  const signed = (value) => (value > 0 ? "+" : "") + Number(value.toPrecision(2));
  const interval = ({ mean, low, high }) => `${signed(mean)} (${low === null ? "no interval" : `${signed(low)} to ${signed(high)}`})`;
  const rows = measures.map(({ name, meaning, change }) => [
    [capital(name), h("small", {}, meaning)],
    change.before.toFixed(3),
    change.after.toFixed(3),
    [capital(change.trend), h("small", {}, interval(change.difference))],
  ]);
  return card("What changed",
    h("div", { class: "measures" }, table("Held-out scores", ["Measure", "Before", "After", "Change"], rows)),
    h("p", { class: "legend" }, `Step ${step} against the start, on ${plural(documents, "held-out document")}, with 95% intervals. A change within noise could be chance.`));
}

export const audits = (items) =>
  card("Audits",
    h("p", { class: "muted" }, "Each looks for a way to win the game without doing the task. One that has fired has found it."),
    table("Audits", ["Check", "Finding", "Figures"], items.map((each) => [each.name, badge(capital(each.finding), FINDINGS[each.finding]), capital(each.detail)])));
