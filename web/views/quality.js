// Whether the model is getting better: held-out scores, and the audits.

import { chart } from "../chart.js";
import { capital, h, plural, show } from "../dom.js";
import { badge, card, table } from "../parts.js";

const AUDIT_MILLISECONDS = 15000;
const KINDS = { fired: "spy", quiet: "good" };

const figure = (value) => String(Number(value.toPrecision(Math.abs(value) >= 100 ? 4 : 3)));
const signed = (value) => (value > 0 ? "+" : "") + figure(value);

/** Fills itself in, and keeps up with the run. */
export function quality(api) {
  const [scores, audits] = [h("div", { class: "stack" }), h("div", {})];
  const start = { name: "the start", value: 0 };
  const curve = chart({ title: "Held-out score", value: (each) => each.score?.after, format: figure, level: start, height: 200, sparse: true });
  let shown;

  async function showScores() {
    const { items } = await api.get("run/evaluations");
    if (shown === (shown = JSON.stringify(items))) return;
    const latest = items.at(-1);
    if (!latest?.step) return void show(scores, card("Did it get better?", h("p", { class: "muted" }, "No trained policy has been tried on held-out documents yet.")));
    start.value = items[0].score.after;
    curve.update(items);
    show(scores, curve.element, changes(latest, items));
  }

  async function showAudits() {
    const { items } = await api.get("run/audits");
    show(audits, card("Audits", table("Audits", ["Check", "Finding", "Figures"],
      items.map((each) => [each.name, badge(capital(each.finding), KINDS[each.finding]), capital(each.detail)]))));
  }

  showScores();
  showAudits();
  api.poll(3000, showScores);
  api.poll(AUDIT_MILLISECONDS, showAudits);
  return h("div", { class: "split even" }, scores, audits);
}

function changes(latest, all) {
  const gain = (each) => each.score?.difference.mean ?? 0;
  const best = all.reduce((leader, each) => (gain(each) > gain(leader) ? each : leader));
  const interval = ({ mean, low, high }) => signed(mean) + (low === null ? "" : ` ± ${figure((high - low) / 2)}`);
  const rows = Object.entries({ score: latest.score, ...latest.measures }).filter(([, change]) => change);
  return card("Did it get better?",
    h("p", {}, `Step ${latest.step} against the start, on ${plural(latest.documents, "held-out document")}. The score is ${latest.scored_by}. `,
      best.step ? `The best checkpoint is that of step ${best.step}.` : "No checkpoint scores above the start."),
    latest.harmed && h("p", { class: "problem" }, "The score is clearly below the starting model's."),
    table("Held-out scores", ["Measure", "Before", "After", "Change", "Trend"],
      rows.map(([name, change]) => [capital(name), figure(change.before), figure(change.after), interval(change.difference), change.trend])));
}
